/* Whether a thread is on a CPU. /proc shows it as running from the moment that it is woken, and
 * samples of its wait for a CPU would blame the call that it slept in. */
#pragma once

#include "tracer/os/proc.h"

struct oncpu_state {
    enum {
        ONCPU_OTHER, /* stopped, in an uninterruptible wait, or gone */
        ONCPU_ASLEEP,
        ONCPU_WAITING, /* for a CPU, and perhaps only just woken */
        ONCPU_RUNNING, /* or preempted at an arbitrary place, so a sample has no bias */
    } state;
    int64_t voluntary_switches, involuntary_switches;
};

/* SCHEDSTAT must have just been read. JUST_WOKEN says that the caller got its CPU as its timer
 * fired: a thread that it took the CPU from then counts as running. */
void oncpu_state_update(struct oncpu_state *oncpu, pid_t tid,
                        const struct proc_schedstat *schedstat, bool just_woken);

static inline bool is_runnable(const struct oncpu_state *oncpu)
{
    return oncpu->state == ONCPU_WAITING || oncpu->state == ONCPU_RUNNING;
}
