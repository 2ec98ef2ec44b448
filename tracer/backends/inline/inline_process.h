/* The --inline state of one traced process, as it switches between ptrace stops and probes. */
#pragma once

#include "tracer/backends/inline/eligibility.h"
#include "tracer/backends/inline/patch_set.h"
#include "tracer/backends/inline/reader.h"

struct inline_state {
    struct reader_shared shared;
    struct elf_cache *elf_cache;
    const char *fallback_reason; /* for every process, or NULL */
    LIST_HEAD(, inline_process) processes;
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
    struct patch_set patch_set;
    struct reader *reader;   /* from its first probe to its end or exec */
    bool shares_memory;      /* with another process, so neither's code may be changed */
    bool uses_parent_memory; /* it runs in its parent's memory, so the patches are the parent's */
    bool has_stale_patches;  /* PATCH_SET must be removed before probes are installed */
    bool is_detaching;
    /* What the latest attempt could not remove, and why; or NULL. */
    const char *leftovers, *leftovers_reason;
    bool leftovers_reported;
    unsigned attempts;
    uint64_t signals_seen;
};

/* Whether the probes time its calls, and not ptrace. */
static inline bool is_probing(const struct inline_process *inlined)
{
    return inlined->process->backend == BACKEND_INLINE;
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

/* Whether it has mapped code that has no probes and needs them, or cannot have them. */
bool inline_has_new_code(struct inline_process *inlined);
/* For a stopped thread. */
bool inline_bind_thread(struct inline_process *inlined, struct thread *thread);
/* Hands its calls back to ptrace at once, leaving the patches in place but idle. */
void inline_disable_probes(struct inline_process *inlined);

/* For a signal-delivery-stop. Returns true if a probe sent SIGNAL, which is then suppressed. */
bool inline_handle_signal(struct inline_process *inlined, struct thread *thread, int signal);

/* Warns once if lattrace is detaching while patches or mappings remain. */
void inline_report_leftovers(struct inline_process *inlined);

/* Patches or unpatches as the goal requires. COMPLETE says whether every thread is stopped. */
void inline_held(struct inline_process *inlined, bool complete);
