/* An attached process can have no filter, so its threads stop on every call. One that makes many
 * calls and never waits for a deadline is let run free, until /proc shows it in such a wait. */
#pragma once

#include "tracer/observer.h"

struct sparing_thread {
    struct thread *thread;
    enum abi abi;
    unsigned needless_stops;
    bool has_waited;
    bool is_spared;
    LIST_ENTRY(sparing_thread) link;
};

struct sparing {
    const struct trace_context *context;
    bool (*is_wait)(struct thread *thread, const struct call *call);
    LIST_HEAD(, sparing_thread) spared;
    int64_t next_review_ns;
};

/* The thread is stopped on entry to CALL. */
void sparing_note_call(struct sparing *sparing, struct sparing_thread *state,
                       const struct call *call, bool is_wait);

/* After an exec. */
void sparing_start_afresh(struct sparing_thread *state);

/* Before STATE is freed. */
void sparing_forget(struct sparing_thread *state);

/* Looks at the spared threads. Returns when to do so again. */
int64_t sparing_review(struct sparing *sparing, int64_t now);
