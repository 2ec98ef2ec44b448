#include "syscalls/syscalls.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* The short words of table.def. */
enum {
    FILES = SET_FILE,
    DESC = SET_DESC,
    NET = SET_NET,
    PROCESS = SET_PROCESS,
    MEMORY = SET_MEMORY,
    IPC = SET_IPC,
    CREDS = SET_CREDS,
    SIGNALS = SET_SIGNAL,
    CLOCKS = SET_CLOCK,
    STAT = SET_STAT,
    LSTAT = SET_LSTAT,
    FSTAT = SET_FSTAT,
    ANY_STAT = SET_ANY_STAT,
    STATFS = SET_STATFS,
    FSTATFS = SET_FSTATFS,
    ANY_STATFS = SET_ANY_STATFS,
    PURE = SET_PURE,
    SYNC = SET_SYNC,
    WAIT = SET_WAIT,
};

enum {
    NONE = ARG_NONE,
    INT = ARG_NUMBER,
    UINT = ARG_UNSIGNED,
    LONG = ARG_LONG,
    SIZE = ARG_SIZE,
    INT64 = ARG_INT64,
    SPLIT64 = ARG_SPLIT64,
    FLAGS = ARG_FLAGS,
    HEX = ARG_HEX,
    PTR = ARG_POINTER,
    MODE = ARG_MODE,
    FD = ARG_DESCRIPTOR,
    NEW_FD = ARG_NEW_DESCRIPTOR,
    DIR_FD = ARG_DIRECTORY,
    PATH = ARG_PATH,
    TEXT = ARG_TEXT,
    ACCESS = ARG_ACCESS,
    ACCESS_FLAGS = ARG_ACCESS_FLAGS,
    AT_FLAGS = ARG_AT_FLAGS,
    OPEN_FLAGS = ARG_OPEN_FLAGS,
    PROTECTION = ARG_PROTECTION,
    MAP_FLAGS = ARG_MAP_FLAGS,
    WHENCE = ARG_WHENCE,
    FAMILY = ARG_FAMILY,
    SOCKET_TYPE = ARG_SOCKET_TYPE,
    SOCKET_FLAGS = ARG_SOCKET_FLAGS,
    ADDRESS = ARG_ADDRESS,
    ADDRESS_OUT = ARG_ADDRESS_OUT,
    MESSAGE = ARG_MESSAGE,
    MESSAGE_FLAGS = ARG_MESSAGE_FLAGS,
    TIMEOUT_MS = ARG_TIMEOUT_MS,
    TIMESPEC = ARG_TIMESPEC,
    TIMESPEC64 = ARG_TIMESPEC64,
    TIMEVAL = ARG_TIMEVAL,
    CLOCK = ARG_CLOCK,
    FUTEX_OP = ARG_FUTEX_OPERATION,
    FCNTL_OP = ARG_FCNTL_OPERATION,
    FLOCK_OP = ARG_FLOCK_OPERATION,
    EPOLL_OP = ARG_EPOLL_OPERATION,
    SIGNAL = ARG_SIGNAL,
    PID = ARG_PID,
};

enum {
    FALSE_EINTR = TRAIT_FALSE_EINTR,
    RCVTIMEO = TRAIT_RECEIVE_TIMEOUT,
    SNDTIMEO = TRAIT_SEND_TIMEOUT,
    CUT_SHORT = TRAIT_CAN_BE_CUT_SHORT,
    NEVER_RETURNS = TRAIT_NEVER_RETURNS,
    RESTORES_REGISTERS = TRAIT_RESTORES_REGISTERS,
    BYTES = TRAIT_RETURNS_BYTES,
    RETURNS_FD = TRAIT_RETURNS_DESCRIPTOR,
    RETURNS_ADDRESS = TRAIT_RETURNS_ADDRESS,
    RESTARTS = TRAIT_RESTARTS_EXACTLY,
    RENEWS = TRAIT_RESTART_RENEWS_TIMEOUT,
    RESTART_BLOCK = TRAIT_RESTART_BLOCK,
    TIMEOUT_0 = TRAIT_TIMEOUT_0,
    TIMEOUT_EAGAIN = TRAIT_TIMEOUT_EAGAIN,
    TIMEOUT_ETIME = TRAIT_TIMEOUT_ETIME,
    TIMEOUT_ETIMEDOUT = TRAIT_TIMEOUT_ETIMEDOUT,
    CLOSES = TRAIT_CLOSES_DESCRIPTORS,
    CLONES = TRAIT_CLONES,
};

#define UNWRAP(...) __VA_ARGS__

static const struct syscall_info table[SYSCALL_COUNT] = {
    {.name = "unknown"},
#define SYSCALL(name, sets, shapes, traits, rule, description) \
    {#name, SYSCALL_##name, sets, traits, RULE_##rule, {UNWRAP shapes}, description},
#include "syscalls/table.def"
#undef SYSCALL
};

const struct syscall_info *syscall_by_id(enum syscall_id id)
{
    return &table[id];
}

static int compare_name(const void *name, const void *row)
{
    return strcmp(name, ((const struct syscall_info *)row)->name);
}

const struct syscall_info *syscall_by_name(const char *name)
{
    return bsearch(name, table + 1, SYSCALL_COUNT - 1, sizeof *table, compare_name);
}

int syscall_argument(const struct syscall_info *call, enum argument_shape shape)
{
    for (int index = 0; index < SYSCALL_MAX_ARGUMENTS; index++)
        if (call->arguments[index] == shape)
            return index;
    return -1;
}

bool syscall_timeout_result(const struct syscall_info *call, int64_t *result)
{
    *result = call->traits & (TIMEOUT_EAGAIN | RCVTIMEO | SNDTIMEO) ? -EAGAIN
              : call->traits & TIMEOUT_ETIMEDOUT                    ? -ETIMEDOUT
              : call->traits & TIMEOUT_ETIME                        ? -ETIME
                                                                    : 0;
    return *result || (call->traits & TIMEOUT_0);
}

bool syscall_closed_descriptors(const struct syscall_info *call, const uint64_t *arguments,
                                struct descriptor_range *closed)
{
    if (!(call->traits & CLOSES))
        return false;
    closed->first = arguments[call->arguments[1] == NEW_FD];
    closed->last = call->id == SYSCALL_close_range ? arguments[1] : closed->first;
    return true;
}
