/* SO_RCVTIMEO and SO_SNDTIMEO of a tracee's sockets, which /proc does not show. */
#pragma once

#include "tracer/core/task.h"

enum { REMEMBERED_SOCKET_TIMEOUTS = 256 };

/* The last that were seen being set, for kernels without pidfd_getfd. */
struct socket_timeouts {
    struct socket_timeout {
        ino_t socket;
        int option;
        int64_t ns;
    } seen[REMEMBERED_SOCKET_TIMEOUTS];
};

/* At the entry of any call. */
void notice_socket_timeout(struct socket_timeouts *timeouts, pid_t tid, const struct call *call);

/* The socket whose timeout would apply to CALL, or -1. */
int timed_socket_of(pid_t tid, const struct call *call);

/* That timeout, if there is one and it can be known. */
bool socket_timeout(const struct socket_timeouts *timeouts, const struct thread *thread,
                    const struct call *call, int64_t *ns);

bool connects_locally(pid_t tid, const struct call *connect);
