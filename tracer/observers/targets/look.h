/* The circumstances of one look at a thread's descriptors. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct look {
    struct links *links;
    struct channels *channels;
    pid_t pid;
    pid_t tid;
    int64_t now;
    int64_t turns_seen_since; /* every read and write has been seen since; or NEVER */
    /* Every change to its descriptors is seen, so what is remembered of them holds. */
    bool sees_changes;
    /* The thread is inside a call on the descriptor, which therefore stays open. */
    bool may_borrow;
    /* Nor can any other descriptor close meanwhile: the process has no other thread. */
    bool alone;
    /* The call is long over, so no stop hides the cost of looking, and no label is wanted. */
    bool is_replay;
};
