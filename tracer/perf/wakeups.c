#include "tracer/observer.h"

const struct observer wakeups_observer = {0};
