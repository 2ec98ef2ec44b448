/* Classifies each stop, hands it to the part that deals with it, and resumes the thread. */
#pragma once

#include "tracer/backends/ptrace/engine.h"

void serve_stop(struct engine *engine, struct stop *stop);

/* Whether the thread should stop at each call's entry and exit. */
bool should_step(const struct tracee *tracee);
/* Whether it should be brought to a STOP_TRAP. */
bool should_trap(const struct tracee *tracee);

/* Lets a stopped thread run, in the mode that it should have. */
void resume(struct tracee *tracee, int signal);
