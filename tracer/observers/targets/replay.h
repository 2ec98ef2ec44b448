/* The hooks for calls that were recorded without a stop. A label that might be wrong is not given.
 */
#pragma once

#include "tracer/core/hooks.h"

/* Sets SPAN's target and class, and its arguments if a line is wanted, and reports any reply. */
void replay_call(void *self, struct thread *thread, const struct call *call, struct span *span,
                 const struct later_closes *closes);
void replay_in_flight(void *self, struct thread *thread, const struct call *call,
                      struct in_flight *in_flight, const struct later_closes *closes);
void replay_close(void *self, struct thread *thread, struct descriptor_range closed);
