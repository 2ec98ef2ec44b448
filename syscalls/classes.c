#include "syscalls/classes.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    FUTEX_LOCK_PI2_OPERATION = 13,
    SETLKW64_OPERATION = 14,
    CONTENDED_MUTEX = 2, /* the value that glibc's and Go's mutexes wait on */
    RING_WAITS_FOR_EVENTS = 1,
};

enum channel_kind channel_kind_of_link(const char *link)
{
    static const struct {
        const char *prefix;
        enum channel_kind kind;
    } kinds[] = {
        {"/dev/pts/", CHANNEL_EVENTS},    {"/dev/tty", CHANNEL_EVENTS},
        {"/dev/ptmx", CHANNEL_EVENTS},    {"/dev/console", CHANNEL_EVENTS},
        {"/dev/input/", CHANNEL_EVENTS},  {"/dev/kmsg", CHANNEL_EVENTS},
        {"/proc/kmsg", CHANNEL_EVENTS},   {"/dev/fuse", CHANNEL_EVENTS},
        {"/dev/net/tun", CHANNEL_EVENTS}, {"/", CHANNEL_FILE},
        {"anon_inode:", CHANNEL_EVENTS},  {"pipe:", CHANNEL_PIPE},
        {"socket:", CHANNEL_SOCKET},      {"TCP", CHANNEL_SOCKET},
        {"UDP", CHANNEL_SOCKET},          {"UNIX", CHANNEL_SOCKET},
        {"NETLINK", CHANNEL_SOCKET},
    };
    for (size_t index = 0; index < COUNT_OF(kinds); index++)
        if (strncmp(link, kinds[index].prefix, strlen(kinds[index].prefix)) == 0)
            return kinds[index].kind;
    return CHANNEL_UNKNOWN;
}

static bool futex_operation_locks(uint64_t operation)
{
    int command = (int)operation & FUTEX_CMD_MASK;
    return command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2_OPERATION;
}

bool futex_operation_waits(uint64_t operation)
{
    int command = (int)operation & FUTEX_CMD_MASK;
    return command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET ||
           command == FUTEX_WAIT_REQUEUE_PI || futex_operation_locks(operation);
}

/* pthread_join's futex is not private either, but it waits on a thread's id. */
bool futex_is_between_processes(const struct syscall_info *call, const uint64_t *arguments)
{
    return arguments && call->arguments[1] == ARG_FUTEX_OPERATION &&
           !(arguments[1] & FUTEX_PRIVATE_FLAG) && (uint32_t)arguments[2] == 0;
}

bool fcntl_operation_waits(uint64_t operation)
{
    int command = (int)operation;
    return command == F_SETLKW || command == F_OFD_SETLKW || command == SETLKW64_OPERATION;
}

static bool has_flag(const struct wait_evidence *evidence, int index, uint64_t flag)
{
    return evidence->arguments && index >= 0 && (evidence->arguments[index] & flag);
}

static enum wait_class classify_read(const struct syscall_info *call,
                                     const struct wait_evidence *evidence)
{
    if (evidence->channel == CHANNEL_FILE ||
        (evidence->channel == CHANNEL_UNKNOWN && call->id == SYSCALL_pread64))
        return WAIT_BLOCKED;
    /* An event loop's reads cannot wait, so their time is the kernel's work. */
    if (evidence->nonblocking ||
        has_flag(evidence, syscall_argument(call, ARG_MESSAGE_FLAGS), MSG_DONTWAIT))
        return WAIT_WORK;
    switch (evidence->channel) {
    case CHANNEL_EVENTS:
    case CHANNEL_LISTENER:
        return WAIT_IDLE;
    case CHANNEL_PIPE:
        return evidence->other_end_traced ? WAIT_IDLE : WAIT_UNCLEAR;
    case CHANNEL_OUTBOUND:
        return evidence->wrote_last ? WAIT_BLOCKED : WAIT_UNCLEAR;
    case CHANNEL_ACCEPTED:
        return evidence->wrote_last ? WAIT_IDLE : WAIT_UNCLEAR;
    default:
        return WAIT_UNCLEAR;
    }
}

static enum wait_class classify_poll(const struct syscall_info *call,
                                     const struct wait_evidence *evidence)
{
    int timeout = syscall_argument(call, ARG_TIMEOUT_MS);
    if (evidence->arguments && timeout >= 0 && (int)evidence->arguments[timeout] == 0)
        return WAIT_WORK;
    if (evidence->watches_clients)
        return WAIT_IDLE;
    if (evidence->watches_reply || evidence->owes_answer)
        return WAIT_BLOCKED;
    return evidence->watches_peer ? WAIT_UNCLEAR : WAIT_IDLE;
}

/* The threads that the JVM and jemalloc keep for their own chores wait only for more of them. */
static bool is_housekeeper(const char *thread_name)
{
    static const char *const prefixes[] = {"C1 CompilerThre",
                                           "C2 CompilerThre",
                                           "Common-Cleaner",
                                           "Finalizer",
                                           "G1 ",
                                           "GC Thread#",
                                           "Monitor Deflati",
                                           "Reference Handl",
                                           "Service Thread",
                                           "Signal Dispatch",
                                           "Sweeper thread",
                                           "VM Periodic Tas",
                                           "VM Thread",
                                           "jemalloc_bg_thd"};
    for (size_t index = 0; thread_name && index < COUNT_OF(prefixes); index++)
        if (strncmp(thread_name, prefixes[index], strlen(prefixes[index])) == 0)
            return true;
    return false;
}

static enum wait_class classify_futex(const struct syscall_info *call,
                                      const struct wait_evidence *evidence)
{
    const uint64_t *arguments = evidence->arguments;
    if (arguments && call->arguments[1] == ARG_FUTEX_OPERATION) {
        if (!futex_operation_waits(arguments[1]))
            return WAIT_WORK;
        if (futex_operation_locks(arguments[1]) ||
            (((int)arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT &&
             (uint32_t)arguments[2] == CONTENDED_MUTEX))
            return WAIT_BLOCKED;
    }
    if (evidence->error == EAGAIN)
        return WAIT_WORK;
    if (evidence->error == ETIMEDOUT || evidence->finished_job ||
        is_housekeeper(evidence->thread_name))
        return WAIT_IDLE;
    if (evidence->owes_answer && futex_is_between_processes(call, arguments))
        return WAIT_BLOCKED;
    bool parked = evidence->unfinished || evidence->began_untraced;
    return parked && !evidence->owes_answer ? WAIT_IDLE : WAIT_UNCLEAR;
}

enum wait_class classify_wait(const struct syscall_info *call, const struct wait_evidence *evidence)
{
    switch (call->wait_rule) {
    case RULE_WORK:
        return WAIT_WORK;
    case RULE_FILE_IO:
    case RULE_BLOCKS:
    case RULE_WRITE:
        return WAIT_BLOCKED;
    case RULE_IDLE:
        return WAIT_IDLE;
    case RULE_UNCLEAR:
        return WAIT_UNCLEAR;
    case RULE_ACCEPT:
        return evidence->nonblocking ? WAIT_WORK : WAIT_IDLE;
    case RULE_READ:
        return classify_read(call, evidence);
    case RULE_POLL:
        return classify_poll(call, evidence);
    case RULE_FUTEX:
        return classify_futex(call, evidence);
    case RULE_FCNTL:
        return evidence->arguments && fcntl_operation_waits(evidence->arguments[1]) ? WAIT_BLOCKED
                                                                                    : WAIT_WORK;
    case RULE_SLEEP:
        return evidence->owes_answer ? WAIT_BLOCKED : WAIT_IDLE;
    case RULE_CHILD:
        if (has_flag(evidence, syscall_argument(call, ARG_FLAGS), WNOHANG))
            return WAIT_WORK;
        return evidence->other_end_traced ? WAIT_IDLE : WAIT_UNCLEAR;
    case RULE_RING:
        return !evidence->arguments || has_flag(evidence, 3, RING_WAITS_FOR_EVENTS) ? WAIT_UNCLEAR
                                                                                    : WAIT_WORK;
    }
    return WAIT_WORK;
}
