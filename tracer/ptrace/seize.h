#pragma once

#include <sys/types.h>

/* PTRACE_SEIZE with a deadline. Returns 0 or an errno; EINTR means serve stops and try again. */
int seize(pid_t tid, unsigned long options);
