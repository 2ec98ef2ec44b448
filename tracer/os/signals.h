/* What a signal means to its receiver. Masks are as in /proc/PID/status. */
#pragma once

#include "tracer/os/proc.h"

#include <signal.h>

#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))

/* Those that the kernel would drop unseen if the process were not traced. */
static inline uint64_t ignored_signals(const struct proc_status *status)
{
    uint64_t by_default =
        SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH);
    return (status->ignored | by_default) & ~status->caught;
}

static inline bool is_for_whole_process(const siginfo_t *signal)
{
    uint64_t faults = SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) |
                      SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS);
    bool fault = signal->si_code > 0 && (SIGNAL_BIT(signal->si_signo) & faults);
    return !fault && signal->si_code != SI_TKILL && signal->si_signo != SIGPIPE;
}
