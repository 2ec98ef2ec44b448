#pragma once

#include "syscalls/selection.h"

#include <stddef.h>
#include <sys/types.h>

/* Exit statuses of a run that could not start. */
enum { EXIT_LATTRACE_FAILED = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

struct trace_options {
    /* Launch COMMAND if it is not NULL; else attach to PIDS and to what matches NAMES. */
    char *const *command;
    const pid_t *pids;
    size_t pid_count;
    const char *const *names;
    size_t name_count;
    bool follow;

    const struct selection *calls; /* NULL: time no calls, as with --cpu alone */
    bool no_seccomp;
    bool in_process; /* --inline */
    double budget;   /* a share between 0 and 1; 0 for no limit */

    bool log_calls;  /* decode the arguments of calls that take SLOW_NS or more */
    bool stacks;     /* and unwind those */
    int64_t slow_ns; /* 0: every call */

    int cpu_hz; /* 0: no CPU profile */
    bool faults;
    bool wakeups;
};
