#include "tracer/observers/cpu/oncpu_state.h"

#include "base/clock.h"

#include <unistd.h>

#define SWITCH_NS (10 * NS_PER_US)

/* Nothing here may go to a worker: that would let the thread run on before it is sampled. */
static bool was_preempted_by_us(pid_t tid)
{
    return llabs(proc_exec_start_ns(gettid()) - proc_exec_start_ns(tid)) < SWITCH_NS;
}

void oncpu_state_update(struct oncpu_state *oncpu, pid_t tid,
                        const struct proc_schedstat *schedstat, bool just_woken)
{
    struct oncpu_state before = *oncpu;
    AUTO_FREE char *status = proc_read(tid, "status");
    const char *state = status ? proc_field(status, "State") : NULL;
    oncpu->state = state && *state == 'S' ? ONCPU_ASLEEP : ONCPU_OTHER;
    if (!state)
        return;
    oncpu->voluntary_switches = (int64_t)proc_number(status, "voluntary_ctxt_switches", 10);
    oncpu->involuntary_switches = (int64_t)proc_number(status, "nonvoluntary_ctxt_switches", 10);
    if (*state != 'R')
        return;

    /* Slices are counted as a thread gets a CPU, and switches as it leaves one. */
    bool on_cpu = schedstat->slices > oncpu->voluntary_switches + oncpu->involuntary_switches;
    bool cannot_tell = schedstat->slices == 0;
    bool preempted = oncpu->involuntary_switches > before.involuntary_switches;
    /* Only the timer preempts a thread that never sleeps. Other threads are mostly preempted in the
     * call that wakes another task, which would bias the samples. */
    bool never_slept = oncpu->voluntary_switches <= before.voluntary_switches;
    bool running = on_cpu || cannot_tell ||
                   (preempted && (never_slept || (just_woken && was_preempted_by_us(tid))));
    oncpu->state = running ? ONCPU_RUNNING : ONCPU_WAITING;
}
