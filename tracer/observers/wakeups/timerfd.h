/* Finds which expiry a read of a timerfd consumed. fdinfo shows only the next expiry, so each is
 * saved before it happens. */
#pragma once

#include "tracer/core/hooks.h"

struct timerfd {
    int descriptor;
    int64_t next_expiry_ns; /* CLOCK_MONOTONIC, or UNMEASURED */
    int64_t interval_ns;
};

/* Those of one process. */
typedef ARRAY_OF(struct timerfd) timerfd_list;

/* Looks at DESCRIPTOR now, after a call that may have changed its timer. */
void timerfds_refresh(timerfd_list *timers, pid_t tid, int descriptor);

/* On entry to CALL, a read. Returns whether it reads a timerfd. */
bool timerfds_read_entered(timerfd_list *timers, pid_t tid, const struct call *call);

/* On its return. Returns the earliest expiry that it consumed, or UNMEASURED. */
int64_t timerfds_read_returned(timerfd_list *timers, pid_t tid, const struct call *call);

/* False unless DESCRIPTOR is a timerfd, and the kernel (3.17 or later) describes it. */
bool read_timerfd(pid_t tid, int descriptor, struct timerfd *timer);
