/* When a sleeping thread last ran, from the scheduler's own clocks. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct last_run {
    int64_t scheduler_ns; /* 0 if not known */
    int cpu;
};

/* A ptrace-stop runs the thread and overwrites this, so read it before the first. */
struct last_run read_last_run(pid_t tid);

/* How long it had slept at WHEN_NS, by CLOCK_MONOTONIC; or UNMEASURED. */
int64_t slept_until(struct last_run last_run, int64_t when_ns);
