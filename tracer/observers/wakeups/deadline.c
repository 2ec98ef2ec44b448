#include "tracer/observers/wakeups/deadline.h"

#include "tracer/os/proc.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum timed_wait { NOT_TIMED, SLEEP, POLLING, FAILS_WITH_ETIMEDOUT, FAILS_WITH_EAGAIN };

static const uint8_t timed_waits[SYSCALL_COUNT] = {
    [SYSCALL_nanosleep] = SLEEP,
    [SYSCALL_clock_nanosleep] = SLEEP,
    [SYSCALL_clock_nanosleep_time64] = SLEEP,
    [SYSCALL_poll] = POLLING,
    [SYSCALL_ppoll] = POLLING,
    [SYSCALL_ppoll_time64] = POLLING,
    [SYSCALL_select] = POLLING,
    [SYSCALL__newselect] = POLLING,
    [SYSCALL_pselect6] = POLLING,
    [SYSCALL_pselect6_time64] = POLLING,
    [SYSCALL_epoll_wait] = POLLING,
    [SYSCALL_epoll_pwait] = POLLING,
    [SYSCALL_epoll_pwait2] = POLLING,
    [SYSCALL_futex] = FAILS_WITH_ETIMEDOUT,
    [SYSCALL_futex_time64] = FAILS_WITH_ETIMEDOUT,
    [SYSCALL_futex_wait] = FAILS_WITH_ETIMEDOUT,
    [SYSCALL_futex_waitv] = FAILS_WITH_ETIMEDOUT,
    [SYSCALL_mq_timedreceive] = FAILS_WITH_ETIMEDOUT,
    [SYSCALL_mq_timedreceive_time64] = FAILS_WITH_ETIMEDOUT,
    [SYSCALL_rt_sigtimedwait] = FAILS_WITH_EAGAIN,
    [SYSCALL_rt_sigtimedwait_time64] = FAILS_WITH_EAGAIN,
};

bool is_timed_wait(const struct syscall_info *call)
{
    return timed_waits[call->id] != NOT_TIMED;
}

bool is_sleep(const struct syscall_info *call)
{
    return timed_waits[call->id] == SLEEP;
}

bool is_polling(const struct syscall_info *call)
{
    return timed_waits[call->id] == POLLING;
}

bool timed_out(const struct call *call)
{
    switch (timed_waits[call->info->id]) {
    case FAILS_WITH_ETIMEDOUT:
        return call->result == -ETIMEDOUT;
    case FAILS_WITH_EAGAIN:
        return call->result == -EAGAIN;
    default:
        return call->result == 0;
    }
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

/* How far the clock of that NAME is set ahead in the time namespace of TID. */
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
