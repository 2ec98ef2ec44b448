/* What a target's own seccomp filter would say to a call that tracing makes it run. */
#pragma once

#include "syscalls/syscalls.h"

#include <sys/types.h>

/* TID is stopped. True also if there is a filter that lattrace is not allowed to read. */
bool own_filter_may_forbid(pid_t tid, enum abi abi, long number);
