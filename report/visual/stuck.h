#pragma once

#include "report/profile/profile.h"

/* Whether a call that is not idle has been in flight for much of the profile's time. Others are
 * in flight only because every interval has to end somewhere, and deserve no prominent place. */
static inline bool has_stuck_call(const struct profile *profile)
{
    ARRAY_FOREACH (process, &profile->processes) {
        ARRAY_FOREACH (call, &(*process)->in_flight) {
            if (call->wait_class != WAIT_IDLE && call->elapsed_ns >= profile->duration_ns / 4)
                return true;
        }
    }
    return false;
}
