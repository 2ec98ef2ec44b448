/* What a poll, select or epoll wait is waiting for. */
#pragma once

#include "tracer/observers/targets/channels.h"

struct watch {
    int descriptor;
    bool input; /* else it waits only for room to write */
};

/* What an epoll set was found to wait for, where that does not change from call to call. */
struct set_verdict {
    int epoll;
    bool watches_clients;
    int64_t stale_ns;
};

enum { SET_VERDICTS = 4 };

struct watched {
    ARRAY_OF(struct watch) watches;
    /* Of an epoll set. */
    int epoll;
    uint64_t epoll_edits; /* the count of edits when it was read */
    int64_t read_ns, cost_ns;
    struct set_verdict verdicts[SET_VERDICTS]; /* for replayed calls */
};

static inline bool is_epoll_wait(const struct call *poll)
{
    return poll->info->arguments[0] == ARG_DESCRIPTOR;
}

/* Notes the set of a poll or select, which the call will overwrite. */
void watched_capture(struct watched *watched, pid_t tid, const struct call *call);

/* Fills in the evidence on CALL's set, and returns its label for the caller to free, or NULL.
 * Reading a large set is slow, so that is done only after a wait that was long enough to hide it.
 * EPOLL_EDITS changes whenever an epoll set may have. */
char *watched_judge(struct watched *watched, const struct look *look, const struct call *call,
                    int64_t waited_ns, uint64_t epoll_edits, struct wait_evidence *evidence);
