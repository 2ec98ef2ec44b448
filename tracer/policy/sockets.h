/* The settings of a tracee's sockets that decide what an interrupt does. /proc shows none of them.
 */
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

/* The socket whose SO_RCVTIMEO or SO_SNDTIMEO would apply to CALL, or -1. */
int timed_socket_of(pid_t tid, const struct call *call);

struct socket_settings {
    int64_t timeout_ns; /* 0 for none; or UNMEASURED */
    int low_water;      /* SO_RCVLOWAT, for a receive */
    /* For TCP: whether the handshake is under way, and the data sent so far or UNMEASURED. */
    bool connecting;
    int64_t bytes_sent;
};

/* Of SOCKET, as CALL uses it. */
struct socket_settings socket_settings(const struct socket_timeouts *timeouts,
                                       const struct thread *thread, const struct call *call,
                                       int socket);

bool connects_locally(pid_t tid, const struct call *connect);
