/* Whether a thread is on a CPU. /proc shows it as running from the moment that it is woken, and
 * samples of its wait for a CPU would blame the call that it slept in. */
#pragma once

#include "tracer/os/proc.h"

struct presence {
    enum {
        PRESENCE_ABSENT, /* stopped, in an uninterruptible wait, or gone */
        PRESENCE_ASLEEP,
        PRESENCE_WAITING, /* for a CPU, and perhaps only just woken */
        PRESENCE_RUNNING, /* or preempted at a place that is as fair to sample */
    } state;
    int64_t voluntary_switches, involuntary_switches;
};

/* USAGE must be fresh. JUST_WOKEN says that the caller got its CPU as its timer fired: a thread
 * that it took the CPU from then counts as running. */
void presence_update(struct presence *presence, pid_t tid, const struct proc_schedstat *usage,
                     bool just_woken);

static inline bool is_runnable(const struct presence *presence)
{
    return presence->state == PRESENCE_WAITING || presence->state == PRESENCE_RUNNING;
}
