/* The seccomp filter that spares a launched command the stops that nobody wants. */
#pragma once

#include "tracer/backends/ptrace/engine.h"

bool filter_would_help(const struct engine *engine);

/* In the launcher. If it cannot be done, the engine sees no seccomp stop and goes on without. */
void load_filter(const struct engine *engine);

/* At each entry under the filter. Sees to calls that would take a thread out of our sight. */
void guard_filter(struct tracee *tracee);
void inherit_clone_edit(const struct tracee *creator, struct tracee *child, bool shares_memory);
void restore_clone_arguments(struct tracee *tracee);

/* At a seccomp stop. One that the target's own filter asked for fails, as it would untraced. */
bool refuse_foreign_trace(pid_t tid);
