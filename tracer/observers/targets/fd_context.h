/* Whose descriptors are being resolved, and which methods are safe at this moment. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct fd_context {
    struct links *links;
    struct channel_cache *channels;
    pid_t pid;
    pid_t tid;
    int64_t now;
    int64_t io_seen_since; /* every read and write has been seen since then; or NEVER */
    /* Every call that changes its descriptors is seen, so cached links are valid. */
    bool sees_changes;
    /* The thread is in a call on the descriptor, so a pidfd_getfd copy cannot delay a close. */
    bool may_borrow;
    /* The process has no other thread, so the same holds for all of its descriptors. */
    bool single_threaded;
    /* The call ended earlier: no stop hides the cost of a look-up, and poll sets get no label. */
    bool is_replay;
};
