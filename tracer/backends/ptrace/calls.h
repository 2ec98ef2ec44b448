/* Keeps a tracee's call stack up to date with what its stops show. */
#pragma once

#include "tracer/backends/ptrace/tracee.h"

/* What one stop brought to an end. It is delivered once the thread runs again. */
struct finished_calls {
    size_t count;
    struct finished_call {
        struct stopped_call *stopped;
        struct span span;
    } calls[2]; /* a sigreturn ends itself and the call that the signal interrupted */
};

/* ENTRY is decoded. Returns the new call, or NULL if this is a restart. */
const struct call *enter_call(struct tracee *tracee, const struct call *entry);
void charge_lap(struct tracee *tracee, const struct lap *lap);
/* EXIT has the result, and where the thread goes on. */
void leave_call(struct tracee *tracee, const struct call *exit, struct finished_calls *finished);

/* On the way to signal delivery, sees what has become of the thread's call. SIGNAL is the one that
 * will be passed on, or NULL. RAN_FREE says that its calls did not stop up to here. */
void review_call(struct tracee *tracee, const siginfo_t *signal, bool ran_free,
                 struct finished_calls *finished);

void deliver_calls(struct tracee *tracee, const struct finished_calls *finished);

/* Takes note of the call that /proc shows a free thread asleep in. False if it shows none. */
bool presume_call(struct tracee *tracee);
/* Counts the execve that made the launcher the command. */
void count_launch(struct tracee *tracee);
/* A new image has no signal handler to return from. */
void abandon_suspended_calls(struct tracee *tracee);

/* Says once, if it is so, that children go uncounted. */
void mention_children(struct ptracer *ptracer);
