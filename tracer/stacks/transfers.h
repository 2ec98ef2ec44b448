/* Which reads and writes return a short count if a ptrace interrupt reaches them. Those on regular
 * files never do, and a program that uses non-blocking descriptors gets short counts anyway. */
#pragma once

#include "tracer/observer.h"

/* Up to the first, a transfer is all or nothing. From the second on, it overfills a pipe. */
enum { SMALL_TRANSFER = 4096, LARGE_TRANSFER = 65536 };

/* By its kind and flags alone. */
bool may_be_cut_short(const struct syscall_info *call, const uint64_t *arguments);

/* Of a call that has just returned, and SLEPT on the way or not. */
bool was_fragile_transfer(pid_t tid, const struct call *call, bool slept);

struct fragile_descriptors {
    bool device;  /* /dev/zero, /dev/urandom and their kin, which look for signals as they read */
    bool channel; /* a blocking pipe, socket or terminal, open for writing */
};

struct fragile_descriptors find_fragile_descriptors(pid_t tid);
