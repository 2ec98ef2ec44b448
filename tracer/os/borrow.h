#pragma once

#include <sys/types.h>

/* A copy of a socket that thread TID of process PID has open, for the caller to close. It is -1
 * before Linux 5.6, and where taking the copy would change how the socket's traffic is classed. */
int borrow_descriptor(pid_t pid, pid_t tid, int descriptor);
