/* Gets a thread that runs without stops to stop, without changing the result of a call.
 *
 * Where perf events are allowed, one of them sends the thread a signal that it ignores, as soon as
 * it is in user mode. That stops it outside any call, and does nothing if lattrace has gone.
 * Otherwise /proc is checked until it shows a moment at which PTRACE_INTERRUPT is safe. */
#pragma once

#include "base/clock.h"
#include "tracer/policy/state.h"

#include <signal.h>

struct perf_signal {
    bool armed;
    int descriptor;
};

/* All zeros while no stop is sought. */
struct safe_interrupt {
    int64_t since_ns;
    int64_t checked_ns, next_check_ns;
    int64_t voluntary_switches;
    int64_t first_cpu_ns;
    int64_t cpu_ns;     /* when it was last seen to have slept */
    bool saw_transfer;  /* or a request that an interrupt would fail */
    bool ran;           /* since the first check */
    bool is_checked_on; /* it counts among the policy's checked_threads */
    struct perf_signal timer;
    struct perf_signal breakpoint; /* where its call returns to, so that no later call is missed */
    uint64_t breakpoint_address;
};

/* Whether THREAD can be interrupted now; if not, sets next_check_ns. ASLEEP says that /proc has
 * just shown it in a call, which is then on top of its stack. */
bool safe_interrupt_check(struct safe_interrupt *attempt, struct thread *thread, bool asleep,
                          bool may_use_perf);

/* Whether the thread sleeps in a call, and is sure to stop as that returns. */
static inline bool safe_interrupt_awaits_return(const struct safe_interrupt *attempt)
{
    return attempt->next_check_ns == NEVER;
}

/* Whether SIGNAL came from one of the attempt's events. */
bool safe_interrupt_sent(const struct safe_interrupt *attempt, const siginfo_t *signal);
void safe_interrupt_end(struct safe_interrupt *attempt, struct policy *policy);
