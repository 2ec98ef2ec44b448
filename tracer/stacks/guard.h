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

struct activity {
    int64_t at; /* 0: not yet read */
    int64_t user_ns, kernel_ns;
    int64_t bytes_read, reads, bytes_written, writes;
};

struct guard {
    struct thread *thread;
    bool watched;
    bool in_call; /* known only while it is watched */
    bool slept_in_call;
    int credit;
    int grace_calls;
    int64_t fragile_until;
    /* For a thread that was attached, until it has been interrupted once. */
    bool unknown;
    bool held_back;
    struct activity activity;
};

void guard_init(struct guard *guard, struct thread *thread, const struct origin *origin);
void guard_image_replaced(struct guard *guard);

bool guard_sees_calls(const struct guard *guard);
void guard_call_entered(struct guard *guard);
/* Returns true if the thread is now watched only for the sake of its transfers. */
bool guard_call_returned(struct guard *guard, struct grace_pool *pool, const struct call *call);
/* It is stopped for a sample. */
void guard_sampled(struct guard *guard);

/* For a thread that was just seen running, and is not known to be in a call. */
bool guard_allows_interrupt(struct guard *guard);
/* For a busy thread that was just seen asleep. True if it was held back and now is the chance to
 * start watching it, by an interrupt. */
bool guard_saw_sleep(struct guard *guard);
