/* Stops that only an observer needs, as with --wakeups alone. An attached process can have no
 * filter, so its threads stop on every call. One that makes many calls and none that an observer
 * cares for runs without stops, until /proc shows it in such a call. */
#pragma once

#include "tracer/policy/state.h"

static inline bool observer_stops_are_off(const struct thread *thread)
{
    return thread->policy->observer_stops.need == NEED_DOUBTED;
}

void observer_stops_reset(struct thread *thread);
void observer_stops_call_entered(struct thread *thread, const struct call *call);
void observer_stops_timer_expired(struct thread *thread);
