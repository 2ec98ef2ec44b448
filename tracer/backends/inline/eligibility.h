/* Checks for process state that rules out probes. The process's code is checked by code_scan.c. */
#pragma once

#include "tracer/core/hooks.h"

#define HAS_FILTER "it has a seccomp filter"
#define FORBIDS_PROBES "it restricts its own clock or system calls"
#define SHARES_MEMORY "it shares its memory with another process"
#define NO_THREAD_POINTER "a thread has no thread-local storage of its own"

bool has_seccomp_filter(pid_t tid);

/* Whether another process has the same address space. Its vfork children do not count, as the
 * parent cannot be stopped for patching until they exec or exit. */
bool shares_memory(pid_t pid);

/* Threads made with CLONE_UNTRACED would keep running while the code is patched. */
bool has_untraced_thread(const struct process *process);
