/* How long a call asked to wait. */
#pragma once

#include "tracer/observer.h"

#include <time.h>

struct timeout {
    int64_t ns;
    bool absolute;
    clockid_t clock;
};

/* From the call's arguments, as they were on entry. False if it has none or waits for ever. */
bool call_timeout(pid_t tid, const struct call *call, struct timeout *timeout);
