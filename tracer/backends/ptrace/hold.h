/* Stops all threads of a process at once, briefly. They are first gathered: each is made to step,
 * so that the engine knows when none is in a transfer. Only then are they stopped. */
#pragma once

#include "tracer/backends/ptrace/engine.h"

/* Moves on from gathering to stopping, if the time is right. */
void try_to_close_in(struct traced_process *process);

/* Completes the holds that are ready or overdue. Returns when it should next be called. */
int64_t advance_holds(struct engine *engine, int64_t now);

void cancel_hold(struct traced_process *process);

/* Serves the stops that holds of large processes wait for. Returns whether there were many. */
bool serve_crowds(struct engine *engine);
