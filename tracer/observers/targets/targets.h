/* The state of targets_observer, which replay.c shares. */
#pragma once

#include "tracer/observers/targets/inspector.h"

struct targets {
    const struct trace_context *context;
    struct inspector inspector;
    bool selects_both_ways; /* reads and writes, so that turns can be followed under a filter */
};

struct process_targets {
    struct targets *targets;
    /* Its descriptors can change with no call of a traced thread: by io_uring, or through a
     * process that shares them. */
    bool changes_unseen;
    bool may_share;                        /* the kernel would not say whether it did at attach */
    ARRAY_OF(struct sighting *) sightings; /* by descriptor, for replay.c */
};

struct thread_targets {
    struct thread_notes notes;
    struct notes *delivered; /* kept for the text in the last event */
    struct sleep_mark mark;  /* while it is in the call that it was found in */
};

static inline struct process_targets *of_process(const struct process *process)
{
    return process->observed[OBSERVER_TARGETS];
}

static inline struct thread_targets *of_thread(const struct thread *thread)
{
    return thread->observed[OBSERVER_TARGETS];
}

void forget_sightings(struct process_targets *process, unsigned first, unsigned last);

struct look look_at_thread(const struct thread *thread, int64_t now);

/* Whether the user wants a line for it. */
bool wants_line(const struct process *process, const struct span *span);

/* Takes over NOTES until the thread's next call is done with. Returns them. */
struct notes *keep_notes(struct thread *thread, struct notes *notes);

/* The last step for a call that is selected: labels SPAN from NOTES, and reports any reply. */
void label_span(struct thread *thread, struct notes *notes, const struct call *call,
                struct span *span);
