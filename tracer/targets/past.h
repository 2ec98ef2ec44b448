/* Labels for calls that were timed inside the process and are heard of later. */
#pragma once

#include "tracer/observer.h"

/* Takes a process's calls in the order that they ended. Sets SPAN's class, its arguments if a line
 * is wanted, and its target if that is certain; and reports any reply. SPAN is NULL for a call that
 * is not selected. SEES_CLOSES promises that every close, close_range, dup2 and dup3 comes here;
 * without it, files get no label. The text lasts until the thread's next call. */
void label_past_call(struct thread *thread, const struct call *call, struct span *span,
                     bool sees_closes);

/* For a call that THREAD is blocked in now. IN_FLIGHT has its times already. */
void label_call_in_flight(struct thread *thread, const struct call *call,
                          struct in_flight *in_flight);
