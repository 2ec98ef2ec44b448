/* Labels calls that --inline recorded, which arrive later and in order. Their sixth argument is
 * unknown, as is the high half of their fifth. A label that might be wrong is not given. Text lasts
 * until the next call of these functions. */
#pragma once

#include "tracer/observer.h"

struct close_check {
    /* Whether a close of DESCRIPTOR has begun since the call that is being replayed. */
    bool (*was_closed)(void *context, int descriptor);
    void *context;
};

/* Sets SPAN's target and class, and its arguments if a line is wanted, and reports any reply. */
void targets_replay_call(struct thread *thread, const struct call *call, struct span *span,
                         const struct close_check *close_check);

/* For a call that THREAD is still in. IN_FLIGHT has its times already. */
void targets_replay_in_flight(struct thread *thread, const struct call *call,
                              struct in_flight *in_flight, const struct close_check *close_check);

/* Call it at the entry and the exit of each close, close_range, dup2 and dup3. */
void targets_forget_descriptors(struct thread *thread, unsigned first, unsigned last);
