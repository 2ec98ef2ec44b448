/* Each CPU's scheduler clock leaves out that CPU's interrupt and steal time, so after weeks of
 * uptime they differ by minutes. A mark can be read only against the clock of its own CPU. */
#include "tracer/observers/targets/sleep.h"

#include "base/clock.h"
#include "tracer/os/proc.h"

#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#define CPU_PATIENCE_NS (50 * NS_PER_MS)

struct scheduler_clock {
    bool tried, known;
    int cpu;
    int64_t lag_ns; /* behind CLOCK_MONOTONIC */
};

struct scheduler_clocks {
    struct scheduler_clock cpus[CPU_SETSIZE];
};

/* "se.exec_start : 1376837.711167", in milliseconds. */
static int64_t read_exec_start(pid_t tid)
{
    AUTO_FREE char *text = proc_read(tid, "sched");
    char *field = text ? strstr(text, "\nse.exec_start") : NULL;
    if (!field || !(field = strchr(field, ':')))
        return 0;
    int64_t milliseconds = strtoll(field + 1, &field, 10);
    return *field == '.' ? milliseconds * NS_PER_MS + strtoll(field + 1, NULL, 10) : 0;
}

struct sleep_mark read_sleep_mark(pid_t tid)
{
    struct proc_stat stat;
    if (!proc_thread_stat(tid, &stat) || stat.state == 'R')
        return (struct sleep_mark){0};
    return (struct sleep_mark){read_exec_start(tid), stat.cpu};
}

struct scheduler_clocks *scheduler_clocks_new(void)
{
    return NEW(struct scheduler_clocks);
}

void scheduler_clocks_free(struct scheduler_clocks *clocks)
{
    free(clocks);
}

static void *read_own_clock(void *argument)
{
    struct scheduler_clock *clock = argument;
    int64_t scheduler_ns = read_exec_start(gettid());
    clock->lag_ns = now_ns() - scheduler_ns;
    clock->known = scheduler_ns && sched_getcpu() == clock->cpu;
    return NULL;
}

/* On a thread of its own, which is called back if a real-time task never lets it run there. */
static void visit_cpu(struct scheduler_clock *clock)
{
    cpu_set_t ours, theirs;
    CPU_ZERO(&theirs);
    CPU_SET(clock->cpu, &theirs);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, sizeof theirs, &theirs);
    pthread_t visitor;
    int error = pthread_create(&visitor, &attributes, read_own_clock, clock);
    pthread_attr_destroy(&attributes);
    struct timespec deadline = ns_to_timespec(clock_ns(CLOCK_REALTIME) + CPU_PATIENCE_NS);
    if (error || pthread_timedjoin_np(visitor, NULL, &deadline) == 0)
        return;
    if (sched_getaffinity(0, sizeof ours, &ours) == 0) {
        CPU_CLR(clock->cpu, &ours);
        pthread_setaffinity_np(visitor, sizeof ours, &ours);
    }
    pthread_join(visitor, NULL);
}

int64_t slept_until(struct scheduler_clocks *clocks, struct sleep_mark mark, int64_t when_ns)
{
    if (!mark.scheduler_ns || mark.cpu < 0 || mark.cpu >= CPU_SETSIZE)
        return UNMEASURED;
    struct scheduler_clock *clock = &clocks->cpus[mark.cpu];
    if (!clock->tried) {
        *clock = (struct scheduler_clock){.tried = true, .cpu = mark.cpu};
        visit_cpu(clock);
    }
    return clock->known ? MAX(when_ns - (mark.scheduler_ns + clock->lag_ns), 0) : UNMEASURED;
}
