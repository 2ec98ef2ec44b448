/* What the policy remembers. Each part belongs to the file of the same name. */
#pragma once

#include "tracer/policy/sockets.h"

struct policy {
    size_t spared_threads;  /* observer_stops.c */
    int64_t grace_empty_ns; /* sample_guard.c: when its pool was empty; it fills with time */
    bool warned_of_guarding;
    size_t perf_signals, checked_threads; /* safe_interrupt.c */
    struct socket_timeouts socket_timeouts;
};

struct thread_policy {
    enum abi abi; /* of its last call seen */
    struct budget *budget;

    struct observer_stops {
        enum { NEED_UNKNOWN, NEED_SHOWN, NEED_DOUBTED } need;
        unsigned needless_calls;
    } observer_stops;

    struct sample_guard {
        bool enabled;
        bool may_be_in_transfer; /* it runs without stops, and /proc cannot clear it */
        bool cannot_reenter;     /* an interrupt could reach its transfers in spite of stops */
        bool slept_in_call;
        int credit;
        int grace_calls;
        int64_t transfers_until_ns;
    } sample_guard;
};
