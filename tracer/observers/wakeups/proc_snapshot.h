/* The CPU usage of tasks and interrupts so far, as /proc shows it to any user. The difference of
 * two snapshots tells what ran between them. */
#pragma once

#include "tracer/observers/wakeups/switch_log.h"
#include "tracer/os/proc.h"

/* Its stat is saved, because it may have exited by the time that it is a suspect. */
struct realtime_task {
    struct cpu_share share;
    struct proc_stat stat;
};

struct proc_snapshot {
    int64_t begun_ns, ended_ns; /* both 0 in an empty snapshot */
    cpu_shares tasks;           /* by tid */
    ARRAY_OF(struct realtime_task) realtime;
    char *interrupts; /* /proc/interrupts */
    char *cpu_times;  /* /proc/stat */
};

/* Reading a task's CPU time costs several microseconds. Without WITH_TASK_TIMES, all are 0. */
struct proc_snapshot proc_snapshot_take(bool with_task_times);
void proc_snapshot_free(struct proc_snapshot *snapshot);

static inline int64_t snapshot_period(const struct proc_snapshot *before,
                                      const struct proc_snapshot *after)
{
    return after->ended_ns - before->begun_ns;
}

/* NULL unless TID was a real-time task then. */
const struct proc_stat *snapshot_realtime_task(const struct proc_snapshot *snapshot, pid_t tid);
bool snapshot_has_task(const struct proc_snapshot *snapshot, pid_t tid);

/* The tasks that ran in between, on any CPU, longest first. */
cpu_shares snapshot_who_ran(const struct proc_snapshot *before, const struct proc_snapshot *after);

struct interrupt_load {
    char name[64];
    int64_t count;
};

/* The device that interrupted CPU most often in between. */
struct interrupt_load snapshot_busiest_interrupt(const struct proc_snapshot *before,
                                                 const struct proc_snapshot *after, int cpu);

/* CPU time that went to no task, with the resolution of a clock tick. */
struct cpu_losses {
    int64_t interrupts_ns;
    int64_t stolen_ns; /* by a hypervisor */
};

struct cpu_losses snapshot_cpu_losses(const struct proc_snapshot *before,
                                      const struct proc_snapshot *after, int cpu);
