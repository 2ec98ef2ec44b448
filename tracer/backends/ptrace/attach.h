#pragma once

#include "tracer/backends/ptrace/tracee.h"

/* Takes on the processes that the options name, or after a pause those that it had. Returns an
 * error if there is none that it can. */
char *attach(struct ptracer *ptracer);
