/* Follows clones and execs. */
#pragma once

#include "tracer/backends/ptrace/tracee.h"

/* CREATOR is stopped at the event that names CHILD. */
void add_clone(struct tracee *creator, pid_t child);
/* Adds a new thread whose creator was killed before its clone event. */
void add_orphan(struct ptracer *ptracer, pid_t tid);

/* The thread behind an exec event, which the kernel has given the process's id. */
struct tracee *find_execer(struct ptracer *ptracer, struct stop *stop);
void replace_image(struct tracee *tracee);
