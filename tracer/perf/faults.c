#include "tracer/observer.h"

const struct observer faults_observer = {0};
