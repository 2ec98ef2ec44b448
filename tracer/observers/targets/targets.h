/* The state of targets_observer, which replay.c shares. */
#pragma once

#include "tracer/observers/targets/target_caches.h"

struct targets {
    struct trace *trace;
    struct target_caches caches;
    bool selects_reads_and_writes; /* so each channel's last I/O is known even under a filter */
};

struct process_targets {
    struct targets *targets;
    /* Its descriptors can change with no call of a traced thread: by io_uring, or through a
     * process that shares them. */
    bool changes_unseen;
    bool may_share; /* kcmp is unavailable, so it may share its descriptors */
    ARRAY_OF(struct fd_cache_entry *) fd_cache; /* by descriptor, for replay.c */
};

struct thread_targets {
    struct thread_history history;
    struct call_state *delivered; /* kept for the text in the last event */
    struct last_run last_run;     /* valid during the call that it was in at attach */
};

static inline struct process_targets *of_process(const struct process *process)
{
    return process->observed[OBSERVER_TARGETS];
}

static inline struct thread_targets *of_thread(const struct thread *thread)
{
    return thread->observed[OBSERVER_TARGETS];
}

void fd_cache_forget(struct process_targets *process, unsigned first, unsigned last);

struct fd_context fd_context_of(const struct thread *thread, int64_t now);

/* Whether -C or --slow prints a line for this call. */
bool is_logged(const struct process *process, const struct span *span);

/* Keeps STATE until the thread's next call has finished, and then frees it. Returns STATE. */
struct call_state *keep_state(struct thread *thread, struct call_state *state);

/* The last step for a call that is selected: labels SPAN from STATE, and reports any reply. */
void label_span(struct thread *thread, struct call_state *state, const struct call *call,
                struct span *span);
