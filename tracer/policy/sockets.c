#include "tracer/policy/sockets.h"

#include "base/clock.h"
#include "tracer/core/timeout.h"
#include "tracer/os/descriptor.h"
#include "tracer/os/memory.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

enum { STATE_SYN_SENT = 2 };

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

struct socket_query {
    int timeout_option;
    struct socket_settings settings;
};

static void ask_settings(int copy, void *answer)
{
    struct socket_query *query = answer;
    struct socket_settings *settings = &query->settings;
    struct timeval timeout = {0};
    struct tcp_info tcp = {0};
    socklen_t tcp_size = sizeof tcp;
    getsockopt(copy, SOL_SOCKET, query->timeout_option, &timeout, &(socklen_t){sizeof timeout});
    settings->timeout_ns = MIN(timeout.tv_sec, INT32_MAX) * NS_PER_S + timeout.tv_usec * NS_PER_US;
    if (query->timeout_option == SO_RCVTIMEO) {
        getsockopt(copy, SOL_SOCKET, SO_RCVLOWAT, &settings->low_water, &(socklen_t){sizeof(int)});
    } else if (getsockopt(copy, IPPROTO_TCP, TCP_INFO, &tcp, &tcp_size) == 0) {
        settings->connecting = tcp.tcpi_state == STATE_SYN_SENT;
        settings->bytes_sent = (int64_t)(tcp.tcpi_bytes_sent - tcp.tcpi_bytes_retrans);
    }
}

struct socket_settings socket_settings(const struct socket_timeouts *timeouts,
                                       const struct thread *thread, const struct call *call,
                                       int socket)
{
    pid_t tid = thread->identity.tid;
    bool receives =
        (call->info->traits & TRAIT_RECEIVE_TIMEOUT) && socket == (int)call->arguments[0];
    struct socket_query query = {.timeout_option = receives ? SO_RCVTIMEO : SO_SNDTIMEO,
                                 .settings.bytes_sent = UNMEASURED};
    if (!descriptor_ask(thread->process->identity.pid, tid, socket, ask_settings, &query,
                        sizeof query)) {
        ino_t inode = socket_inode(tid, socket);
        const struct socket_timeout *seen = &timeouts->seen[slot_of(inode, query.timeout_option)];
        query.settings.timeout_ns = seen->socket == inode ? seen->ns : UNMEASURED;
    }
    return query.settings;
}

bool connects_locally(pid_t tid, const struct call *connect)
{
    sa_family_t family = AF_UNSPEC;
    read_memory(tid, connect->arguments[1], &family, sizeof family);
    return family == AF_UNIX;
}
