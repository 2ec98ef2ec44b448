/* Explains why the kernel refused something, and how to get it allowed. Each function returns one
 * line of unescaped text for the caller to free. */
#pragma once

#include <sys/types.h>

/* Attaching to PID, or reading its files in /proc, failed with ERROR. The line names PID. */
char *explain_attach_refusal(pid_t pid, int error);

/* Likewise when PID is lattrace's own child, the command to be launched. */
char *explain_launch_refusal(pid_t pid, int error);
/* Only the cause and the cure, without the words before them. */
char *explain_ptrace_refusal(pid_t pid, int error);

/* A perf event could not be opened. */
char *explain_perf_refusal(int error);
/* Likewise one that watches a whole CPU. */
char *explain_cpu_wide_refusal(int error);

/* NULL unless /proc is not mounted, or belongs to another PID namespace. */
char *explain_unusable_proc(void);

/* NULL unless /proc hides processes, which a search by name then cannot find. */
char *explain_hidden_processes(void);
