#include "tracer/observers/wakeups/deadline.h"

#include "tracer/os/proc.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Not waits for I/O or semaphores, whose timeouts are limits that the thread hopes not to reach. */
bool is_timed_wait(const struct syscall_info *call)
{
    int64_t result;
    return syscall_timeout_result(call, &result) &&
           (call->wait_rule == RULE_SLEEP || call->wait_rule == RULE_POLL ||
            call->wait_rule == RULE_FUTEX || call->wait_rule == RULE_IDLE ||
            (call->traits & TRAIT_TIMEOUT_ETIMEDOUT));
}

bool timed_out(const struct call *call)
{
    int64_t result;
    return syscall_timeout_result(call->info, &result) && call->result == result;
}

int64_t polling_slack(int64_t timeout_ns)
{
    return MIN(timeout_ns / 1000, 100 * NS_PER_MS);
}

static int64_t offset_from_monotonic(clockid_t clock)
{
    for (int attempt = 1;; attempt++) {
        int64_t before = now_ns(), reading = clock_ns(clock), after = now_ns();
        if (after - before < COMPARISON_TOLERANCE_NS || attempt == COMPARISON_ATTEMPTS)
            return reading - (before + after) / 2;
    }
}

/* How far the clock of that NAME is set ahead in the time namespace of TID. The file takes no
 * lock that sleeps. */
static int64_t namespace_offset(pid_t tid, const char *name)
{
    AUTO_FREE char *path = format_text("/proc/%d/timens_offsets", tid);
    AUTO_FREE char *text = read_whole_file(path);
    const char *line = text ? strstr(text, name) : NULL;
    int64_t seconds, ns;
    if (!line || sscanf(line, "%*s %" SCNd64 " %" SCNd64, &seconds, &ns) != 2)
        return 0;
    return seconds * NS_PER_S + ns;
}

struct clock_offsets read_clock_offsets(pid_t pid)
{
    return (struct clock_offsets){
        .monotonic_ns =
            namespace_offset(pid, "monotonic") - namespace_offset(getpid(), "monotonic"),
        .boottime_ns = namespace_offset(pid, "boottime") - namespace_offset(getpid(), "boottime"),
    };
}

int64_t timeout_deadline(const struct timeout *timeout, int64_t start_ns,
                         const struct clock_offsets *offsets)
{
    int64_t offset = 0;
    switch (timeout->clock) {
    case CLOCK_MONOTONIC:
        offset = offsets->monotonic_ns;
        break;
    case CLOCK_BOOTTIME:
    case CLOCK_BOOTTIME_ALARM:
        offset = offsets->boottime_ns;
        break;
    case CLOCK_REALTIME:
    case CLOCK_REALTIME_ALARM:
    case CLOCK_TAI:
        break;
    default: /* CPU time */
        return UNMEASURED;
    }
    if (!timeout->absolute)
        return start_ns == UNMEASURED ? UNMEASURED : start_ns + timeout->ns;
    if (timeout->clock != CLOCK_MONOTONIC)
        offset += offset_from_monotonic(timeout->clock);
    return timeout->ns > offset ? timeout->ns - offset : UNMEASURED;
}
