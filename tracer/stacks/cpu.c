#include "tracer/observer.h"

const struct observer cpu_observer = {0};
