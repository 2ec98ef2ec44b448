/* The seccomp filter that spares a launched command the stops that nobody wants. */
#pragma once

#include "tracer/backends/ptrace/tracee.h"

bool filter_would_help(const struct trace *trace);

/* In the launcher. If it cannot be done, no seccomp stop comes, and tracing goes on without. */
void load_filter(const struct trace *trace);

/* At each entry under the filter. Deals with calls that would hide a thread or its calls. */
void guard_filter(struct tracee *tracee, const struct call *call);
void inherit_clone_edit(const struct tracee *creator, struct tracee *child, bool shares_memory);
void restore_clone_arguments(struct tracee *tracee);

/* At a seccomp stop. One that the target's own filter asked for fails, as it would untraced. */
bool refuse_foreign_trace(pid_t tid);
