/* The --inline state of one traced process, as it switches between ptrace stops and probes. */
#pragma once

#include "tracer/backends/inline/eligibility.h"
#include "tracer/backends/inline/patch_set.h"
#include "tracer/backends/inline/reader.h"

struct analysed_process {
    pid_t pid;
    mapped_files files;
    struct analysis *analysis; /* if it was not done in time */
};

struct inline_state {
    struct reader_shared shared;
    struct elf_cache *elf_cache;
    ARRAY_OF(struct analysed_process) in_advance;
    const char *fallback_reason; /* for every process, or NULL */
    LIST_HEAD(, inline_process) processes;
    size_t busy_readers; /* at the last tick */
    bool ticking;
    bool mentioned_sigreturn;
    bool mentioned_generated_code;
};

struct inline_process {
    struct inline_state *backend;
    struct process *process;
    LIST_ENTRY(inline_process) all;
    enum {
        GOAL_AWAIT_TLS, /* probes need the new image to set its thread pointer */
        GOAL_PROBES,    /* patch all of its code */
        GOAL_STOPS,     /* unpatch it, and let ptrace time its calls */
        GOAL_DETACH,    /* unpatch it */
    } goal;
    char *reason; /* for GOAL_STOPS */
    mapped_files files;
    struct analysis *analysis; /* under way, or NULL */
    int64_t wait_ends_ns;      /* for the threads that wait for that; 0 if none do */
    struct patch_set patch_set;
    struct reader *reader; /* from its first probe to its end or exec */
    const char
        *shares_memory;      /* why another process may run its code, which must then not change */
    bool uses_parent_memory; /* it runs in its parent's memory, so the patches are the parent's */
    bool has_stale_patches;  /* PATCH_SET must be removed before probes are installed */
    bool is_detaching;
    /* What the latest attempt could not remove, and why; or NULL. */
    const char *leftovers, *leftovers_reason;
    bool leftovers_reported;
    unsigned attempts;
    int64_t retries_end_ns; /* when detaching */
    uint64_t signals_seen;
};

/* Whether the probes time its calls, and not ptrace. */
static inline bool is_probing(const struct inline_process *inlined)
{
    return inlined->process->backend == BACKEND_INLINE;
}

static inline pid_t any_thread(const struct inline_process *inlined)
{
    return LIST_FIRST(&inlined->process->threads)->identity.tid;
}

struct inline_process *inline_new(struct inline_state *backend, struct process *process);
void inline_free(struct inline_process *inlined);

/* Each sets the goal, and asks for a hold if the code must change. */
void inline_start_attached(struct inline_process *inlined);
void inline_start_image(struct inline_process *inlined);
void inline_start_forked(struct inline_process *inlined, const struct inline_process *parent);
void inline_use_probes(struct inline_process *inlined);
void inline_use_stops(struct inline_process *inlined, const char *reason);
void inline_detach(struct inline_process *inlined);
/* Tells the report why stops time its calls for now. */
void inline_note_reason(struct inline_process *inlined, const char *reason);

/* Runs before PTRACE_SEIZE, so that the first hold need not wait. */
void inline_analyse_in_advance(struct inline_state *backend, const struct trace_options *options);
/* Starts to analyse the files that it has mapped, and then patches it if that is the goal. WAITER,
 * if not NULL, is stopped, and runs no instruction until then or a deadline. */
void inline_analyse(struct inline_process *inlined, struct thread *waiter);
/* With GOAL_PROBES: analyses, patches or falls back, as its mappings now require. */
void inline_review_code(struct inline_process *inlined);
/* Acts on an analysis that is done or overdue. */
void inline_check_analysis(struct inline_process *inlined, int64_t now);
/* Ends their wait: at once, or if AFTER_HOLD with the hold that has been asked for. */
void inline_release_waiters(struct inline_process *inlined, bool after_hold);
/* Whether it has probes in all of the code that it has mapped. */
bool inline_is_wholly_patched(const struct inline_process *inlined, const struct code_scan *scan);
/* Drops any analysis, and its results. */
void inline_forget_files(struct inline_process *inlined);

/* At any stop: binds a thread that is new or was parked, or takes up what waited for it to wake. */
void inline_thread_stopped(struct inline_process *inlined, struct thread *thread);
/* Hands its calls back to ptrace at once, leaving the patches in place but idle. */
void inline_disable_probes(struct inline_process *inlined);

/* For a signal-delivery-stop. Returns true if a probe sent or caused the signal, which is then
 * suppressed. */
bool inline_handle_signal(struct inline_process *inlined, struct thread *thread,
                          const siginfo_t *info);

/* Warns once if lattrace is detaching while patches or mappings remain. */
void inline_report_leftovers(struct inline_process *inlined);

/* Patches or unpatches as the goal requires. COMPLETE says whether every thread is held or parked.
 */
void inline_held(struct inline_process *inlined, bool complete);
