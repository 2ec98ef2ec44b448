/* The ptrace backend's hooks, and how another backend hands a process back to it. */
#pragma once

#include "tracer/core/task.h"

/* Tells the report that stops time the process's calls, and by which clock. */
void ptrace_announce_method(struct process *process);
/* Likewise, with why another backend was asked for and cannot. REASON may be NULL. */
void ptrace_explain_fallback(struct process *process, const char *reason);

/* Says, once for each process, that the thread ran on after attach before it could be stopped. */
void ptrace_mention_late_start(struct thread *thread);

/* ptrace sees a call that it has begun to time through to its end, whichever backend is in use. */
bool ptrace_is_timing_call(const struct thread *thread);
