/* What is noted of a thread and its current call, and the steps that fill it in. A trace, --now and
 * --inline each take those steps that they can. */
#pragma once

#include "tracer/observers/targets/places.h"
#include "tracer/observers/targets/watched.h"
#include "tracer/timeout.h"

/* Tells a pool's wait for its next job from a wait for a lock. */
enum job {
    JOB_NONE,
    JOB_BEGUN,    /* it has done file work */
    JOB_FINISHED, /* and signalled an event loop, or it has answered a client: one wait is idle */
    JOB_ANSWERED, /* it reads its own requests, so all waits are idle until the next */
};

/* What outlasts a call. */
struct thread_notes {
    struct watched epoll;
    enum job job;
    bool reads_requests;
    uint64_t request_inode; /* the accepted socket that it last read from */
};

struct notes {
    struct thread_notes *thread;
    struct places places;
    struct watched polled;
    struct wait_evidence evidence;
    bool settled;       /* all that needs the call's descriptors has been done */
    int64_t request_ns; /* if it read the start of a reply: when the request was written */
    bool has_timeout;
    struct timeout timeout;
    char *arguments, *result_text, *holder;
    char *waited_for; /* its target, if not a place: a poll's set, or a futex's group of threads */
};

struct notes *notes_new(struct thread_notes *thread);
void notes_free(struct notes *notes);

/* Reads what CALL's arguments name. The thread is in CALL. */
void notes_capture(struct notes *notes, const struct look *look, const struct call *call);

/* Whose turn it is on a connection. Call the first as CALL begins, and the second once it has
 * ended and its evidence has been gathered. */
void notes_begin_turn(struct notes *notes, const struct look *look, const struct call *call);
void notes_end_turn(struct notes *notes, const struct look *look, const struct call *call);

/* Likewise once it has ended, for every call of the thread. */
void notes_follow_job(struct notes *notes, const struct call *call);

/* Fills in the evidence, but for what the call's outcome adds. Its descriptors are still open. */
void notes_gather(struct notes *notes, const struct look *look, const struct call *call,
                  int64_t waited_ns, uint64_t epoll_edits);

/* The class of CALL, by the evidence. Sets *TARGET, which may become NULL. */
enum wait_class notes_judge(struct notes *notes, const struct call *call, const char *thread_name,
                            const char **target);
