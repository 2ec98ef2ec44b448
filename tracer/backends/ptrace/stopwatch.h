/* Times a tracee from one resume to its next stop, less what the stops themselves cost. */
#pragma once

#include "base/event.h"
#include "tracer/os/perf_ring.h"
#include "tracer/os/proc.h"

#include <sys/queue.h>

/* From worst to best. */
enum clock_kind {
    CLOCK_KIND_STOPS,     /* the tracer's own readings, which include the wait for it */
    CLOCK_KIND_SCHEDSTAT, /* CPU time, which is the latency of a call that never slept */
    CLOCK_KIND_SWITCHES,  /* perf's records of when the thread got and left a CPU */
    CLOCK_KIND_COUNT
};

struct stopwatch {
    enum clock_kind kind;
    int64_t resumed_ns;
    int schedstat_descriptor;
    struct proc_schedstat schedstat;
    struct perf_ring ring;
    TAILQ_ENTRY(stopwatch) ring_holders;
    unsigned uses;
};

struct clocks {
    bool available[CLOCK_KIND_COUNT];
    /* What each kind reads for a lap in which the thread does nothing. */
    int64_t empty_lap_ns[CLOCK_KIND_COUNT];
    int64_t shortest_laps_ns[CLOCK_KIND_COUNT]; /* running lower decile of real laps */
    int64_t null_call_ns;
    int64_t resume_wait_ns; /* running mean of the wait for a CPU after a resume */
    /* Rings are locked memory, so only so many threads have one. Least recently used first. */
    TAILQ_HEAD(, stopwatch) ring_holders;
    size_t ring_count;
};

struct lap {
    int64_t start_ns;
    int64_t end_ns;
    int64_t cpu_ns; /* or UNMEASURED */
    bool slept;     /* as far as is known */
};

void clocks_init(struct clocks *clocks);
struct method clocks_describe(const struct clocks *clocks, enum clock_kind kind);

/* Opens the event that CLOCK_KIND_SWITCHES reads. Returns a descriptor, or -1. */
int open_switch_records(pid_t tid);

/* A zeroed stopwatch works. This gives it the best clock to be had for TID, which is stopped. */
void stopwatch_improve(struct clocks *clocks, struct stopwatch *watch, pid_t tid);
void stopwatch_release(struct clocks *clocks, struct stopwatch *watch);

static inline void stopwatch_start(struct stopwatch *watch, int64_t now)
{
    watch->resumed_ns = now;
}

/* SEEN_NS is when the tracer saw the stop. Make a ptrace request of the thread first: that waits
 * for it to be off its CPU. */
struct lap stopwatch_stop(struct clocks *clocks, struct stopwatch *watch, int64_t seen_ns);
