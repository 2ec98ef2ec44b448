#include "tracer/policy/transfer.h"

#include "tracer/os/descriptor.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/major.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>

enum { ZERO_MINOR = 5, RANDOM_MINOR = 8, URANDOM_MINOR = 9 };

static mode_t file_type(pid_t tid, uint64_t descriptor)
{
    return descriptor_stat(tid, (int)descriptor).mode & S_IFMT;
}

uint64_t message_flags(const struct call *call)
{
    int index = syscall_argument(call->info, ARG_MESSAGE_FLAGS);
    return index < 0 ? 0 : call->arguments[index];
}

static bool may_sleep_part_way(pid_t tid, const struct call *call)
{
    const struct syscall_info *info = call->info;
    if (!(info->traits & TRAIT_CAN_BE_CUT_SHORT))
        return false;
    if (info->wait_rule == RULE_READ)
        return (message_flags(call) & MSG_WAITALL) || info->id == SYSCALL_recvmmsg;
    if (info->id != SYSCALL_write)
        return syscall_argument(info, ARG_DESCRIPTOR) != 0 || info->id == SYSCALL_splice ||
               info->id == SYSCALL_sendfile || file_type(tid, call->arguments[0]) != S_IFREG;
    /* A write to a file heeds only fatal signals, and a small one to a pipe is all or nothing. */
    mode_t type = call->arguments[2] > 1 ? file_type(tid, call->arguments[0]) : 0;
    return type == S_IFSOCK || type == S_IFCHR ||
           (type == S_IFIFO && call->arguments[2] > PIPE_BUF);
}

static bool reads_endless_source(pid_t tid, const struct call *call)
{
    if (call->info->id != SYSCALL_read)
        return call->info->id == SYSCALL_getrandom;
    struct descriptor_file file = descriptor_stat(tid, (int)call->arguments[0]);
    unsigned minor = minor(file.device);
    return S_ISCHR(file.mode) && major(file.device) == MEM_MAJOR &&
           (minor == ZERO_MINOR || minor == RANDOM_MINOR || minor == URANDOM_MINOR);
}

bool call_never_blocks(pid_t tid, const struct call *call)
{
    if (message_flags(call) & MSG_DONTWAIT)
        return true;
    if (call->info->id == SYSCALL_splice) /* which has two ends to wait for */
        return false;
    int flags = descriptor_flags(tid, (int)call->arguments[0]);
    return flags >= 0 && (flags & O_NONBLOCK);
}

bool call_could_be_cut_short(pid_t tid, const struct call *call)
{
    return (may_sleep_part_way(tid, call) && !call_never_blocks(tid, call)) ||
           reads_endless_source(tid, call);
}

int64_t transfer_size(const struct call *call)
{
    int index = call->info->id == SYSCALL_getrandom ? 1 : 2;
    bool counts_messages = call->info->id == SYSCALL_recvmmsg || call->info->id == SYSCALL_sendmmsg;
    return call->info->arguments[index] == ARG_SIZE || counts_messages
               ? (int64_t)call->arguments[index]
               : 0;
}

bool is_repeatable_short_read(pid_t tid, const struct call *call, int64_t result)
{
    /* Larger requests than this are short of their own accord on some kernel. */
    const int64_t largest_whole_request = (32 << 20) - 1;
    /* They look for signals between pages. */
    return result > 0 && result % PIPE_BUF == 0 &&
           result < MIN(transfer_size(call), largest_whole_request) &&
           reads_endless_source(tid, call);
}
