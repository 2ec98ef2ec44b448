#include "tracer/backends/ptrace/socket_timeout.h"

#include "base/clock.h"
#include "tracer/core/timeout.h"
#include "tracer/os/descriptor.h"
#include "tracer/os/memory.h"
#include "tracer/os/proc.h"

#include <sys/socket.h>

static ino_t socket_inode(pid_t tid, uint64_t descriptor)
{
    struct descriptor_file file = descriptor_stat(tid, (int)descriptor);
    return S_ISSOCK(file.mode) ? file.inode : 0;
}

static size_t slot_of(ino_t socket, int option)
{
    return (2 * socket + (option == SO_RCVTIMEO)) % REMEMBERED_SOCKET_TIMEOUTS;
}

void notice_socket_timeout(struct socket_timeouts *timeouts, pid_t tid, const struct call *call)
{
    struct socket_timeout set = {.option = (int)call->arguments[2]};
    if (call->info->id != SYSCALL_setsockopt || (int)call->arguments[1] != SOL_SOCKET ||
        (set.option != SO_RCVTIMEO && set.option != SO_SNDTIMEO))
        return;
    set.socket = socket_inode(tid, call->arguments[0]);
    read_time(tid, call->arguments[3], abi_time_size(call->abi), NS_PER_US, &set.ns);
    timeouts->seen[slot_of(set.socket, set.option)] = set;
}

int timed_socket_of(pid_t tid, const struct call *call)
{
    if (!(call->info->traits & (TRAIT_RECEIVE_TIMEOUT | TRAIT_SEND_TIMEOUT)))
        return -1;
    for (int i = 0; i < SYSCALL_MAX_ARGUMENTS; i++) {
        if (call->info->arguments[i] == ARG_DESCRIPTOR && socket_inode(tid, call->arguments[i]))
            return (int)call->arguments[i];
    }
    return -1;
}

struct timeout_query {
    int option;
    struct timeval timeout;
};

static void ask_timeout(int copy, void *answer)
{
    struct timeout_query *query = answer;
    getsockopt(copy, SOL_SOCKET, query->option, &query->timeout, &(socklen_t){sizeof query->timeout});
}

bool socket_timeout(const struct socket_timeouts *timeouts, const struct thread *thread,
                    const struct call *call, int64_t *ns)
{
    pid_t tid = thread->identity.tid;
    int theirs = timed_socket_of(tid, call);
    bool receives =
        (call->info->traits & TRAIT_RECEIVE_TIMEOUT) && theirs == (int)call->arguments[0];
    int option = receives ? SO_RCVTIMEO : SO_SNDTIMEO;
    struct timeout_query query = {.option = option};
    if (descriptor_ask(thread->process->identity.pid, tid, theirs, ask_timeout, &query, sizeof query)) {
        *ns = MIN(query.timeout.tv_sec, INT32_MAX) * NS_PER_S + query.timeout.tv_usec * NS_PER_US;
    } else {
        ino_t socket = socket_inode(tid, theirs);
        const struct socket_timeout *seen = &timeouts->seen[slot_of(socket, option)];
        *ns = seen->socket == socket ? seen->ns : 0;
    }
    return *ns > 0;
}

bool connects_locally(pid_t tid, const struct call *connect)
{
    sa_family_t family = AF_UNSPEC;
    read_memory(tid, connect->arguments[1], &family, sizeof family);
    return family == AF_UNIX;
}
