/* Hands each stop to the part that deals with it, and resumes the thread. */
#pragma once

#include "tracer/backends/ptrace/tracee.h"

void serve_stop(struct ptracer *ptracer, struct stop *stop);

/* A child may stop before its creator does, and waits, since only the creator's clone event says
 * what it is. This serves one whose creator never came. Returns when it should next be called. */
int64_t serve_orphans(struct ptracer *ptracer, int64_t now);
