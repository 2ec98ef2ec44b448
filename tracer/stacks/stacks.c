#include "tracer/observer.h"

const struct observer stacks_observer = {0};
