#include "tracer/observer.h"

const struct observer inline_observer = {0};
