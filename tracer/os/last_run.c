/* Each CPU's scheduler clock leaves out that CPU's interrupt and steal time, so after weeks of
 * uptime they differ by minutes. se.exec_start must be compared with the clock of its own CPU. */
#include "tracer/os/last_run.h"

#include "base/clock.h"
#include "tracer/os/proc.h"
#include "tracer/os/worker.h"

#include <sched.h>
#include <unistd.h>

/* On a busy host the worker can be late, and is then moved off the CPU that it was to read. */
enum { MAX_TRIES = 4 };

struct scheduler_clock {
    int tries;
    bool known;
    int cpu;
    int64_t lag_ns; /* behind CLOCK_MONOTONIC */
};

struct last_run read_last_run(pid_t tid)
{
    struct proc_stat stat;
    if (!proc_thread_stat(tid, &stat) || stat.state == 'R')
        return (struct last_run){0};
    return (struct last_run){proc_exec_start_ns(tid), stat.cpu};
}

/* If a real-time task has that CPU, the worker is moved off it at its deadline. */
static void read_clock_on_cpu(void *data)
{
    struct scheduler_clock *clock = data;
    cpu_set_t before, there;
    CPU_ZERO(&there);
    CPU_SET(clock->cpu, &there);
    if (sched_getaffinity(0, sizeof before, &before) != 0 ||
        sched_setaffinity(0, sizeof there, &there) != 0)
        return;
    sched_yield(); /* which brings se.exec_start up to date */
    int64_t scheduler_ns = proc_exec_start_ns(gettid());
    clock->lag_ns = now_ns() - scheduler_ns;
    clock->known = scheduler_ns && sched_getcpu() == clock->cpu;
    sched_setaffinity(0, sizeof before, &before);
}

int64_t slept_until(struct last_run last_run, int64_t when_ns)
{
    static struct scheduler_clock clocks[CPU_SETSIZE]; /* each is measured once */
    if (!last_run.scheduler_ns || last_run.cpu < 0 || last_run.cpu >= CPU_SETSIZE)
        return UNMEASURED;
    struct scheduler_clock *clock = &clocks[last_run.cpu];
    clock->cpu = last_run.cpu;
    while (!clock->known && clock->tries < MAX_TRIES) {
        clock->tries++;
        run_on_copy(0, RESOURCE_ONCE, read_clock_on_cpu, clock, sizeof *clock);
    }
    return clock->known ? MAX(when_ns - (last_run.scheduler_ns + clock->lag_ns), 0) : UNMEASURED;
}
