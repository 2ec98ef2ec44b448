#include "tracer/observer.h"

const struct observer targets_observer = {0};
