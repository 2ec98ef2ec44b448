/* Calls that move data. Interrupted part way, some return a short count, which cannot be undone. */
#pragma once

#include "tracer/backends/ptrace/tasks.h"

/* Whether an interrupt now could cut the thread's open call short. */
bool is_in_fragile_transfer(const struct tracee *tracee);

/* At an entry stop that an interrupt raced with, and may yet cut short. Returns whether the thread
 * was sent back to make the call again. */
bool bounce_transfer(struct tracee *tracee, const struct call_registers *registers);

/* Whether RESULT is a short count from an endless source, so that the call can just run again. */
bool is_cut_for_nothing(pid_t tid, const struct call *call, int64_t result);
