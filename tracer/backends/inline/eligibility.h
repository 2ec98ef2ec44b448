/* Checks for process state that rules out probes. The process's code is checked by code_scan.c. */
#pragma once

#include "tracer/core/hooks.h"

#define HAS_FILTER "it has a seccomp filter"
#define FORBIDS_PROBES "it restricts its own clock or system calls"
#define INTERCEPTS_CALLS "it intercepts its own system calls"
#define STATUS_UNKNOWN "the status of its threads could not be read"
#define SHARES_MEMORY "it shares its memory with another process"
#define NO_THREAD_POINTER "a thread has no thread-local storage of its own"

/* Why the process of TID could not be patched whatever its code, or NULL. */
const char *find_restriction(pid_t tid);

/* Looks at the threads of PROCESS in the background, as that takes long if there are many. */
struct filter_search *filter_search_start(const struct process *process);
/* Ends SEARCH, which may be NULL. Returns why some thread may have a seccomp filter, or NULL. */
const char *filter_search_finish(struct filter_search *search);

/* True unless the kernel says that the two threads have separate address spaces. */
bool may_share_memory(pid_t one, pid_t other);
/* Why another process may have the address space of thread TID of PID, or NULL. Its vfork children
 * do not count, as the parent cannot be stopped for patching until they exec or exit. */
const char *find_memory_sharer(pid_t pid, pid_t tid);

/* Threads made with CLONE_UNTRACED would keep running while the code is patched. */
bool has_untraced_thread(const struct process *process);
