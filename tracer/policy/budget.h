/* --budget. A thread earns credit as time passes and spends it on stops. When it has none it runs
 * without them, and the calls of that time are estimated from the ones that were seen. */
#pragma once

#include "tracer/policy/state.h"

bool budget_is_spent(const struct thread *thread);

/* See policy_thread_stopped. */
void budget_charge(struct thread *thread, int64_t end_ns, int64_t cpu_ns);
void budget_timer_expired(struct thread *thread, int64_t now);
void budget_end(struct thread *thread);

/* Takes note of a finished call. Returns whether its span should be emitted. */
bool budget_sample_call(struct thread *thread, const struct open_call *open,
                        const struct span *span);
/* Emits the estimate for the time that the thread has run without stops so far. */
void budget_flush(struct thread *thread);
