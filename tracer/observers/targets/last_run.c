/* Each CPU's scheduler clock leaves out that CPU's interrupt and steal time, so after weeks of
 * uptime they differ by minutes. se.exec_start must be compared with the clock of its own CPU. */
#include "tracer/observers/targets/last_run.h"

#include "base/clock.h"
#include "tracer/os/proc.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#define JOIN_TIMEOUT_NS (50 * NS_PER_MS)

struct scheduler_clock {
    bool tried, known;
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

static void *read_own_clock(void *argument)
{
    struct scheduler_clock *clock = argument;
    int64_t scheduler_ns = proc_exec_start_ns(gettid());
    clock->lag_ns = now_ns() - scheduler_ns;
    clock->known = scheduler_ns && sched_getcpu() == clock->cpu;
    return NULL;
}

/* Starts a thread on that CPU to read its clock. If a real-time task keeps the thread from running
 * there, it is moved to another CPU so that it can be joined. */
static void measure_cpu_clock(struct scheduler_clock *clock)
{
    cpu_set_t ours, theirs;
    CPU_ZERO(&theirs);
    CPU_SET(clock->cpu, &theirs);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, sizeof theirs, &theirs);
    pthread_t thread;
    int error = pthread_create(&thread, &attributes, read_own_clock, clock);
    pthread_attr_destroy(&attributes);
    struct timespec deadline = ns_to_timespec(clock_ns(CLOCK_REALTIME) + JOIN_TIMEOUT_NS);
    if (error || pthread_timedjoin_np(thread, NULL, &deadline) == 0)
        return;
    if (sched_getaffinity(0, sizeof ours, &ours) == 0) {
        CPU_CLR(clock->cpu, &ours);
        pthread_setaffinity_np(thread, sizeof ours, &ours);
    }
    pthread_join(thread, NULL);
}

int64_t slept_until(struct last_run last_run, int64_t when_ns)
{
    static struct scheduler_clock clocks[CPU_SETSIZE]; /* each is measured once */
    if (!last_run.scheduler_ns || last_run.cpu < 0 || last_run.cpu >= CPU_SETSIZE)
        return UNMEASURED;
    struct scheduler_clock *clock = &clocks[last_run.cpu];
    if (!clock->tried) {
        *clock = (struct scheduler_clock){.tried = true, .cpu = last_run.cpu};
        measure_cpu_clock(clock);
    }
    return clock->known ? MAX(when_ns - (last_run.scheduler_ns + clock->lag_ns), 0) : UNMEASURED;
}
