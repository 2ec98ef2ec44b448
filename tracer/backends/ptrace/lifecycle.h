/* Follows clones and execs. */
#pragma once

#include "tracer/backends/ptrace/engine.h"

/* CREATOR is stopped at the event that names CHILD. */
void add_clone(struct tracee *creator, pid_t child);

/* Says once, if it is so, that children go uncounted. */
void remark_on_children(struct engine *engine);
/* At any call's entry. Remarks on a clone that the engine will hear no more of. */
void notice_fork(struct tracee *tracee, const struct call *call);

/* A child may stop before its creator does. It waits, since only the creator can say what it is. */
void keep_unclaimed(struct engine *engine, struct stop *stop);
void serve_if_unclaimed(struct engine *engine, pid_t tid);
void forget_unclaimed(struct engine *engine, pid_t tid);
/* Takes on those whose creator was killed first. Returns when it should next be called. */
int64_t adopt_orphans(struct engine *engine, int64_t now);

/* The thread behind an exec event, which the kernel has given the process's id. */
struct tracee *find_execer(struct engine *engine, struct stop *stop);
void replace_image(struct tracee *tracee);
