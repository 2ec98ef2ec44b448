/* When a sleeping thread last ran, from the scheduler's own clocks. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct sleep_mark {
    int64_t scheduler_ns; /* 0 if not known */
    int cpu;
};

/* Any stop of the thread wipes this out, so read it before the first. */
struct sleep_mark read_sleep_mark(pid_t tid);

struct scheduler_clocks;

struct scheduler_clocks *scheduler_clocks_new(void);
void scheduler_clocks_free(struct scheduler_clocks *clocks);

/* How long it had slept at WHEN_NS, by CLOCK_MONOTONIC; or UNMEASURED. */
int64_t slept_until(struct scheduler_clocks *clocks, struct sleep_mark mark, int64_t when_ns);
