/* One traced process, on its way from stops to probes and back. */
#pragma once

#include "tracer/backends/inline/obstacles.h"
#include "tracer/backends/inline/patching.h"
#include "tracer/backends/inline/reader.h"

struct inliner {
    struct reading reading;
    struct catalog *catalog;
    const char *obstacle; /* for every process, or NULL */
    LIST_HEAD(, subject) subjects;
    bool ticking;
    bool mentioned_sigreturn;
    bool mentioned_generated_code;
};

struct subject {
    struct inliner *inliner;
    struct process *process;
    LIST_ENTRY(subject) all;
    enum {
        AIM_WAIT,   /* for a new image to have a thread pointer, which probes need */
        AIM_PROBES, /* have them in all of its code */
        AIM_STOPS,  /* have none, and let the engine time its calls */
        AIM_LEAVE,  /* have none */
    } aim;
    char *reason; /* for AIM_STOPS */
    struct patching patching;
    struct reader *reader; /* from its first probe to its end or exec */
    bool probing;          /* the probes time its calls, and the engine does not */
    bool shares_memory;    /* with another process, so neither's code may be changed */
    bool borrows_memory;   /* from its parent, whose patches those are */
    bool is_untidy;        /* the patching is not, or no longer, the one that is wanted */
    bool is_leaving;
    /* What the latest attempt could not take out, and why; or NULL. */
    const char *remains, *remains_reason;
    bool remains_reported;
    unsigned attempts;
    uint64_t signals_seen;
};

struct subject *subject_new(struct inliner *inliner, struct process *process);
void subject_free(struct subject *subject);

/* Each sets the aim, and asks for the hold that it needs. */
void subject_start_attached(struct subject *subject);
void subject_start_image(struct subject *subject);
void subject_start_forked(struct subject *subject, const struct subject *parent);
void subject_use_probes(struct subject *subject);
void subject_use_stops(struct subject *subject, const char *reason);
void subject_leave(struct subject *subject);

/* Whether it has mapped code that has no probes and needs them, or cannot have them. */
bool subject_has_new_code(struct subject *subject);
/* For a stopped thread. */
bool subject_bind_thread(struct subject *subject, struct thread *thread);
/* Hands its calls back to the engine at once, leaving the patches in place but idle. */
void subject_silence(struct subject *subject);

/* For a thread that SIGNAL has stopped. Returns whether that was a probe's, and is to be withheld.
 */
bool subject_meet_signal(struct subject *subject, struct thread *thread, int signal);

/* Warns once if it is being left with anything of lattrace's in it. */
void subject_report_remains(struct subject *subject);

/* Works toward the aim. */
void subject_held(struct subject *subject, bool complete);
