/* Brings a thread to a stop without cutting a transfer short. */
#pragma once

#include "tracer/backends/ptrace/tasks.h"

/* Works towards whatever stop the thread is due, if any. Call it when that may have changed. */
void pursue_stop(struct tracee *tracee);
void pursue_stops(struct traced_process *process);
void end_pursuit(struct tracee *tracee);

/* Whether SIGNAL is one that a pursuit caused. */
bool is_nudge(const struct tracee *tracee, const siginfo_t *signal);

/* These take no care of transfers. */
void interrupt(struct tracee *tracee);
void interrupt_unless_stopped(struct tracee *tracee);
