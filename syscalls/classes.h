/* Whether time in a call is work, blocked, idle or unclear. The rules are here, for live traces
 * and logs alike; a source fills in the evidence that it has and leaves the rest zero. */
#pragma once

#include "base/event.h"
#include "syscalls/syscalls.h"

enum channel_kind {
    CHANNEL_UNKNOWN,
    CHANNEL_FILE,   /* also a directory or a device */
    CHANNEL_EVENTS, /* eventfd, signalfd, timerfd, inotify, a terminal */
    CHANNEL_PIPE,
    CHANNEL_SOCKET, /* whose role is not known */
    CHANNEL_LISTENER,
    CHANNEL_ACCEPTED,
    CHANNEL_OUTBOUND,
};

/* From what /proc/PID/fd and strace -y show: "/etc/passwd", "pipe:[81]", "anon_inode:[eventfd]". */
enum channel_kind channel_kind_of_link(const char *link);

struct wait_evidence {
    const uint64_t *arguments; /* all six, or NULL */
    const char *thread_name;   /* or NULL */
    int error;
    bool unfinished;
    bool began_untraced;

    /* Of the descriptor that is read. */
    enum channel_kind channel;
    bool nonblocking; /* the call could not wait, or was too quick to have waited */
    bool wrote_last;  /* this side has written since it last read */

    /* Of the descriptors that a poll watches. */
    bool watches_clients; /* a listener or an accepted socket */
    bool watches_reply;   /* an outbound socket that awaits one, or any for room to write */
    bool watches_peer;    /* an outbound socket that may or may not */

    bool owes_answer;      /* the thread has read a request and not answered it */
    bool finished_job;     /* the last thing that it did was to hand back a result */
    bool other_end_traced; /* the pipe's writer or the child waited for */
};

enum wait_class classify_wait(const struct syscall_info *call,
                              const struct wait_evidence *evidence);

/* Whether futex's second argument asks to wait, which makes its fourth a timeout. */
bool futex_operation_waits(uint64_t operation);
/* Whether it waits as a semaphore or condition that processes share does. ARGUMENTS may be NULL. */
bool futex_is_between_processes(const struct syscall_info *call, const uint64_t *arguments);
/* Whether fcntl's second argument asks to wait for a lock. */
bool fcntl_operation_waits(uint64_t operation);
