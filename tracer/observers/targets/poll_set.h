/* The descriptors that a poll, select or epoll wait is waiting for. */
#pragma once

#include "tracer/observers/targets/channel_cache.h"

struct polled_fd {
    int descriptor;
    bool input; /* else it waits only for room to write */
};

/* A cached classification of an epoll set, for those that do not change from call to call. */
struct epoll_summary {
    int epoll;
    bool watches_clients;
    int64_t stale_ns;
};

enum { EPOLL_SUMMARIES = 4 };

struct poll_set {
    ARRAY_OF(struct polled_fd) fds;
    /* Of an epoll set. */
    int epoll;
    uint64_t epoll_edits; /* the count of edits when it was read */
    int64_t read_ns, cost_ns;
    struct epoll_summary summaries[EPOLL_SUMMARIES]; /* for replayed calls */
};

static inline bool is_epoll_wait(const struct call *poll)
{
    return poll->info->arguments[0] == ARG_DESCRIPTOR;
}

/* Copies the set of a poll or select at entry, since the call overwrites it. */
void poll_set_capture(struct poll_set *poll_set, pid_t tid, const struct call *call);

/* Fills in the evidence on CALL's set, and returns its label for the caller to free, or NULL.
 * Reading a large set is slow, so that is done only after a wait that was long enough to hide it.
 * EPOLL_EDITS changes whenever an epoll set may have. */
char *poll_set_classify(struct poll_set *poll_set, const struct fd_context *ctx,
                        const struct call *call, int64_t waited_ns, uint64_t epoll_edits,
                        struct wait_evidence *evidence);
