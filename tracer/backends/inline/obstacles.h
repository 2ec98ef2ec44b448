/* What in a process's state, rather than its code, rules out probes. */
#pragma once

#include "tracer/observer.h"

#define HAS_FILTER "it has a seccomp filter"
#define FORBIDS_PROBES "it restricts its own clock or system calls"
#define SHARES_MEMORY "it shares its memory with another process"
#define NO_THREAD_POINTER "a thread has no thread-local storage of its own"

bool has_seccomp_filter(pid_t tid);

/* With any other process but its own vfork children, which keep it from being held anyway. */
bool shares_memory(pid_t pid);

/* A process that clones untraced has threads that no hold stops. */
bool has_untraced_thread(const struct process *process);
