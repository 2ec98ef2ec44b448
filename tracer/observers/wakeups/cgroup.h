/* CPU limits of control groups, version 1 or 2. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* The directory of PID's cgroup for the cpu controller, for the caller to free; or NULL. */
char *cpu_cgroup_of(pid_t pid);

/* How long that cgroup and its ancestors have been throttled in total. */
int64_t cgroup_throttled_ns(const char *directory);
