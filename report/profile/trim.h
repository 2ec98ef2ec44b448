/* Keeps a growing profile bounded. Past a limit, the rows with least time are summed into coarser
 * ones until the profile is at three quarters of the limit. Totals stay exact. */
#pragma once

#include "report/profile/profile.h"

enum {
    MAX_EXITED_PROCESSES = 1000, /* then by name */
    MAX_FOLDED_NAMES = 200,      /* then all together */
    MAX_TARGET_ROWS = 10000,     /* for each of syscalls, replies and faults; then by directory */
    MAX_THREAD_ROWS = 20000,     /* for each of syscalls and wake-ups; then by name less digits */
    MAX_STACK_BYTES = 8 << 20,   /* for each of calls and samples; then by innermost frame */
};

void profile_trim(struct profile *profile);
