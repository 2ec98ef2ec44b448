/* What is known of a call for labelling and classifying it, and the steps that fill that in. A
 * trace, --now and --inline each run those steps that they can. */
#pragma once

#include "tracer/core/timeout.h"
#include "tracer/observers/targets/operands.h"
#include "tracer/observers/targets/poll_set.h"

/* Tells a pool thread's idle futex wait for its next job from a wait for a lock. */
enum job_state {
    JOB_NONE,
    JOB_BEGUN,    /* it has done file work */
    JOB_FINISHED, /* then it signalled an event loop or answered a client: one wait is idle */
    JOB_ANSWERED, /* it reads its own requests, so all waits are idle until the next */
};

/* What a thread's earlier calls have shown. */
struct thread_history {
    struct poll_set epoll;
    enum job_state job;
    bool reads_requests;
    uint64_t request_inode; /* the accepted socket that it last read from */
};

struct call_state {
    struct thread_history *history;
    struct operands operands;
    struct poll_set polled;
    struct wait_evidence evidence;
    bool exit_processed; /* its descriptors are no longer needed */
    int64_t request_ns;  /* if it read the start of a reply: when the request was written */
    bool has_timeout;
    struct timeout timeout;
    char *arguments, *result_text, *holder;
    char *waited_for; /* the target if not an operand: a poll set, or a futex's thread group */
};

struct call_state *call_state_new(struct thread_history *history);
void call_state_free(struct call_state *state);

/* Reads what CALL's arguments name. The thread is in CALL. */
void call_state_capture(struct call_state *state, const struct fd_context *ctx,
                        const struct call *call);

/* Track whether a channel was last read or written, which tells a wait for a reply from an idle
 * wait. Call the first at entry, and the second at exit after call_state_gather. */
void note_io_entry(struct call_state *state, const struct fd_context *ctx, const struct call *call);
void note_io_exit(struct call_state *state, const struct fd_context *ctx, const struct call *call);

/* Call it at the exit of every call of the thread. */
void update_job_state(struct call_state *state, const struct call *call);

/* Fills in the evidence that does not depend on the result. The descriptors must still be open. */
void call_state_gather(struct call_state *state, const struct fd_context *ctx,
                       const struct call *call, int64_t waited_ns, uint64_t epoll_edits);

/* The class of CALL, by the evidence. Sets *TARGET, which may become NULL. */
enum wait_class call_state_classify(struct call_state *state, const struct call *call,
                                    const char *thread_name, const char **target);
