/* Keeps the interrupts of --cpu out of transfers, where they would cause a short read or write.
 *
 * /proc does not say whether a running thread is in the kernel, so the only sure way to know is to
 * stop it on its calls. That is done while it is cheap, and whatever it costs for as long as the
 * thread makes such transfers. One that makes many other calls is stopped on a few now and then, to
 * learn whether it has begun to. */
#pragma once

#include "tracer/policy/state.h"

/* For the observer that samples. */

enum sample_request {
    SAMPLE_NONE,
    SAMPLE_FAIR,  /* the thread stops at once, or as its call returns */
    SAMPLE_BIASED /* it stops at the next safe moment, which says nothing of where its time goes */
};

/* Has a running thread stopped, as far as that is safe. The thread_sampled hook answers. */
enum sample_request sample_guard_request(struct thread *thread);
/* A busy thread was found asleep. */
void sample_guard_saw_sleep(struct thread *thread);
/* Off while the thread is sampled by perf events, which also cancels any request. */
void sample_guard_enable(struct thread *thread, bool enabled);

/* For policy.c. A thread that is not yet RUNNING can be stopped from its first call. */
void sample_guard_start(struct thread *thread, bool running);
void sample_guard_thread_stopped(struct thread *thread);
void sample_guard_call_returned(struct thread *thread, const struct call *call);
