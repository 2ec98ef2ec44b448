/* CPU limits of control groups, version 1 or 2. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* The directory of the group that rations PID's CPU time, for the caller to free; or NULL. */
char *cpu_cgroup_of(pid_t pid);

/* How long that group and those above it have been held back for exceeding their quotas. */
int64_t cgroup_throttled_ns(const char *directory);
