/* When a waiting thread asked to be woken. */
#pragma once

#include "base/clock.h"
#include "tracer/core/timeout.h"

/* Another clock is compared with CLOCK_MONOTONIC by reading it between two readings of that. If
 * those lie far apart, lattrace was preempted and tries again. */
#define COMPARISON_TOLERANCE_NS (20 * NS_PER_US)
enum { COMPARISON_ATTEMPTS = 3 };

/* Whether calls of this kind end at a timeout that they are given. */
bool is_timed_wait(const struct syscall_info *call);

/* Whether this timed wait ended because its time was up. */
bool timed_out(const struct call *call);

/* Whether it waits for descriptors: poll, select and epoll. */

/* How far the kernel lets a poll of that length run over, at a normal priority. */
int64_t polling_slack(int64_t timeout_ns);

/* How far a time namespace sets a process's clocks ahead of lattrace's. */
struct clock_offsets {
    int64_t monotonic_ns;
    int64_t boottime_ns;
};

struct clock_offsets read_clock_offsets(pid_t pid);

/* When TIMEOUT runs out by CLOCK_MONOTONIC, in a call that began at START_NS. UNMEASURED if that
 * cannot be known. */
int64_t timeout_deadline(const struct timeout *timeout, int64_t start_ns,
                         const struct clock_offsets *offsets);
