#pragma once

#include <sys/types.h>

/* Copies a socket of thread TID of process PID with pidfd_getfd, for the caller to close. Returns
 * -1 before Linux 5.6, and where the copy would change the socket's traffic class. */
int borrow_descriptor(pid_t pid, pid_t tid, int descriptor);
