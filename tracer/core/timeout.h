/* How long a call asked to wait. */
#pragma once

#include "tracer/core/call.h"

#include <time.h>

struct timeout {
    int64_t ns;
    bool absolute;
    clockid_t clock;
};

/* From the call's arguments, as they were on entry. False if it has none or waits for ever. */
bool call_timeout(pid_t tid, const struct call *call, struct timeout *timeout);

/* A timespec or timeval: two signed halves of HALF_SIZE bytes, the second in units of UNIT_NS. */
bool read_time(pid_t tid, uint64_t address, unsigned half_size, int64_t unit_ns, int64_t *ns);
