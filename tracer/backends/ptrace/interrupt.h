/* Brings a tracee to the stops that the policy wants, without cutting a transfer short. */
#pragma once

#include "tracer/backends/ptrace/tracee.h"

/* Lets a stopped thread run to the next stop that it is due. */
void resume(struct tracee *tracee, int signal);

/* Interrupts a running thread that is due a stop, or sets its timer to try again. Call this, or set
 * that timer, after adding a reason to stop. */
void seek_stop(struct tracee *tracee);
void seek_stops(struct process *process);
