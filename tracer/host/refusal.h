#pragma once

#include <sys/types.h>

/* One line on why attaching to PID failed with ERROR, and the cure. The caller frees it. */
char *explain_attach_refusal(pid_t pid, int error);

/* Likewise when PID is lattrace's own child, the command to be launched. */
char *explain_launch_refusal(pid_t pid, int error);
