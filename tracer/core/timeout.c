#include "tracer/core/timeout.h"

#include "base/clock.h"
#include "syscalls/classes.h"
#include "tracer/os/memory.h"

#include <linux/futex.h>

enum { URING_EXTENDED_ARGUMENT = 1 << 3, URING_ABSOLUTE = 1 << 5 };

bool read_time(pid_t tid, uint64_t address, unsigned half_size, int64_t unit_ns, int64_t *ns)
{
    union {
        int32_t narrow[2];
        int64_t wide[2];
    } time;
    size_t size = 2 * (size_t)half_size;
    if (!address || read_memory(tid, address, &time, size) != size)
        return false;
    int64_t seconds = half_size == 4 ? time.narrow[0] : time.wide[0];
    int64_t fraction = half_size == 4 ? time.narrow[1] : (int32_t)time.wide[1];
    /* Centuries mean for ever, and would overflow a deadline. */
    if (seconds < 0 || seconds > NEVER / NS_PER_S / 2 || fraction < 0)
        return false;
    *ns = seconds * NS_PER_S + fraction * unit_ns;
    return true;
}

static bool read_length(pid_t tid, const struct call *call, int64_t *ns)
{
    for (int i = 0; i < SYSCALL_MAX_ARGUMENTS; i++) {
        uint64_t argument = call->arguments[i];
        switch (call->info->arguments[i]) {
        case ARG_TIMEOUT_MS:
            *ns = (int32_t)argument * NS_PER_MS;
            return *ns >= 0;
        case ARG_TIMESPEC:
            return read_time(tid, argument, abi_time_size(call->abi), 1, ns);
        case ARG_TIMESPEC64:
            return read_time(tid, argument, 8, 1, ns);
        case ARG_TIMEVAL:
            return read_time(tid, argument, abi_time_size(call->abi), NS_PER_US, ns);
        default:
            break;
        }
    }
    return false;
}

static bool io_uring_timeout(pid_t tid, const struct call *call, struct timeout *timeout)
{
    uint64_t flags = call->arguments[3], extended[3];
    timeout->absolute = flags & URING_ABSOLUTE;
    return (flags & URING_EXTENDED_ARGUMENT) &&
           read_memory(tid, call->arguments[4], extended, sizeof extended) == sizeof extended &&
           read_time(tid, extended[2], 8, 1, &timeout->ns);
}

bool call_timeout(pid_t tid, const struct call *call, struct timeout *timeout)
{
    const uint64_t *arguments = call->arguments;
    *timeout = (struct timeout){.clock = CLOCK_MONOTONIC};
    switch (call->info->id) {
    case SYSCALL_io_uring_enter:
        return io_uring_timeout(tid, call, timeout);
    case SYSCALL_clock_nanosleep:
    case SYSCALL_clock_nanosleep_time64:
        timeout->clock = (clockid_t)arguments[0];
        timeout->absolute = arguments[1] & TIMER_ABSTIME;
        break;
    case SYSCALL_futex:
    case SYSCALL_futex_time64: {
        int operation = (int)arguments[1] & FUTEX_CMD_MASK;
        if (!futex_operation_waits(arguments[1]))
            return false;
        timeout->absolute = operation != FUTEX_WAIT;
        if (operation == FUTEX_LOCK_PI || (arguments[1] & FUTEX_CLOCK_REALTIME))
            timeout->clock = CLOCK_REALTIME;
        break;
    }
    case SYSCALL_futex_wait:
    case SYSCALL_futex_waitv:
        timeout->clock = (clockid_t)arguments[syscall_argument(call->info, ARG_CLOCK)];
        timeout->absolute = true;
        break;
    case SYSCALL_mq_timedsend:
    case SYSCALL_mq_timedsend_time64:
    case SYSCALL_mq_timedreceive:
    case SYSCALL_mq_timedreceive_time64:
        timeout->clock = CLOCK_REALTIME;
        timeout->absolute = true;
        break;
    default:
        break;
    }
    return read_length(tid, call, &timeout->ns);
}
