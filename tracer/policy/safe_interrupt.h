/* Finds a moment at which a thread that runs without stops is in no transfer that PTRACE_INTERRUPT
 * would cut short. */
#pragma once

#include "tracer/core/task.h"

#include <signal.h>

/* All zeros while no interrupt is sought. */
struct safe_interrupt {
    int64_t since_ns;
    int64_t next_check_ns;
    int64_t voluntary_switches;
    int64_t first_cpu_ns;
    int64_t cpu_ns; /* when it was last seen to have slept */
    bool saw_transfer;
    /* A perf timer that fires only in user mode, and sends the thread a signal that it ignores.
     * That stops it outside any call, and does nothing if lattrace has gone. */
    bool has_timer;
    int timer;
};

/* Whether THREAD can be interrupted now; if not, sets next_check_ns. ASLEEP says that /proc has
 * just shown it in a call, which is then on top of its stack. */
bool safe_interrupt_check(struct safe_interrupt *attempt, const struct thread *thread, bool asleep,
                          bool may_use_perf);
/* Whether SIGNAL came from the attempt's timer. */
bool safe_interrupt_sent(const struct safe_interrupt *attempt, const siginfo_t *signal);
void safe_interrupt_end(struct safe_interrupt *attempt);
