/* What /proc shows any user of who and what has had the CPUs so far. The difference of two tells
 * what went on between them. */
#pragma once

#include "tracer/observers/wakeups/switch_log.h"
#include "tracer/os/proc.h"

/* Described in advance, as it may be gone by the time that it is suspected. */
struct realtime_task {
    struct cpu_share share;
    struct proc_stat stat;
};

struct census {
    int64_t begun_ns, ended_ns; /* 0 for none, which differs from any other in nothing */
    cpu_shares tasks;           /* by tid */
    ARRAY_OF(struct realtime_task) realtime;
    char *interrupts; /* /proc/interrupts */
    char *cpu_times;  /* /proc/stat */
};

/* The CPU times of tasks cost several microseconds each; without, they are 0. */
struct census census_take(bool with_task_times);
void census_free(struct census *census);

static inline int64_t census_period(const struct census *before, const struct census *after)
{
    return after->ended_ns - before->begun_ns;
}

/* NULL unless TID was a real-time task then. */
const struct proc_stat *census_realtime_task(const struct census *census, pid_t tid);
bool census_has_task(const struct census *census, pid_t tid);

/* The tasks that ran in between, on any CPU, longest first. */
cpu_shares census_who_ran(const struct census *before, const struct census *after);

struct interrupt_load {
    char name[64];
    int64_t count;
};

/* The device that interrupted CPU most often in between. */
struct interrupt_load census_busiest_interrupt(const struct census *before,
                                               const struct census *after, int cpu);

/* Time that no task had, in steps of a clock tick. */
struct cpu_losses {
    int64_t interrupts_ns;
    int64_t stolen_ns; /* by a hypervisor */
};

struct cpu_losses census_cpu_losses(const struct census *before, const struct census *after,
                                    int cpu);
