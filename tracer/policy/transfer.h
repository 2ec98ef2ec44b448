/* Calls that move data. Interrupted part way, some return a short count, which cannot be undone. */
#pragma once

#include "tracer/core/task.h"

bool call_could_be_cut_short(pid_t tid, const struct call *call);
/* Whether the thread is known to be in such a call. */
bool is_in_transfer(const struct thread *thread);

/* Whether RESULT is a short count from an endless source, so that the call can just run again. */
bool is_repeatable_short_read(pid_t tid, const struct call *call, int64_t result);
