/* Keeps the sampler's interrupts out of transfers that they would cut short.
 *
 * /proc does not say whether a running thread is in the kernel, so the only sure way to know is to
 * stop it on its calls: to watch it. A thread is watched while that is cheap, and for as long as it
 * makes such transfers whatever it costs. One that makes many other calls is watched in brief
 * spells, to learn whether it has taken up transfers. */
#pragma once

#include "tracer/observer.h"

/* Calls that new threads, all together, may be stopped on. All zeros to begin with. */
struct grace_pool {
    int64_t empty_at; /* it fills with time */
};

struct guard {
    struct thread *thread;
    enum abi abi; /* of its last call seen */
    bool watched;
    bool suspect;    /* it is not watched, and may well be in a transfer */
    bool unshielded; /* an interrupt could reach its transfers although it is watched */
    bool in_call;
    bool slept_in_call;
    int credit;
    int grace_calls;
    int64_t fragile_until;
};

/* A thread that was not ATTACHED is stopped now, so it can be watched from its first call. */
void guard_init(struct guard *guard, struct thread *thread, bool attached);

/* Returns true if the thread is now watched only for the sake of its transfers. */
bool guard_call_returned(struct guard *guard, struct grace_pool *pool, const struct call *call);
/* A busy thread was found asleep. */
void guard_saw_sleep(struct guard *guard);

/* The thread will be sampled in another way for now. */
void guard_stand_down(struct guard *guard);

enum stop_request {
    STOP_NONE,
    STOP_FOR_SAMPLE, /* at once, or as its call returns */
    STOP_WHEN_SAFE   /* whenever that is, so a sample at that stop would be biased */
};

/* Has a running thread stopped, as far as that is safe. Tell the guard when the stop comes. */
enum stop_request guard_request_stop(struct guard *guard);
void guard_stopped(struct guard *guard);
