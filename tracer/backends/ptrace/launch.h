/* Starts a command under ptrace. */
#pragma once

#include "tracer/backends/ptrace/tracee.h"

struct launcher {
    pid_t pid;
    int go;      /* a byte here starts it */
    int failure; /* gives the errno of a failed exec */
};

/* Forks the process that will become the command. Returns an error, or NULL. */
char *launcher_fork(struct launcher *launcher, const struct ptracer *ptracer);

/* On the tracer thread. Returns when the command runs, or with an error and its exit status. One
 * that has not got through its exec by the deadline, or when the trace is ended, is killed. */
char *launcher_start(struct launcher *launcher, struct ptracer *ptracer, int64_t deadline_ns,
                     int *exit_status);

/* Ends a launcher that was never started. */
void launcher_dismiss(struct launcher *launcher);
