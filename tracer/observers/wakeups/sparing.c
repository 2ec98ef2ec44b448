#include "tracer/observers/wakeups/sparing.h"

#include "base/clock.h"
#include "tracer/os/proc.h"

#include <string.h>

enum { NEEDLESS_STOPS_ALLOWED = 2000, REST_FACTOR = 50 };
#define SHORTEST_REST_NS (5 * NS_PER_MS)

static void take_back(struct sparing_thread *state)
{
    if (state->is_spared)
        engine_spare_thread(state->thread, false);
    sparing_forget(state);
}

void sparing_start_afresh(struct sparing_thread *state)
{
    take_back(state);
    *state = (struct sparing_thread){.thread = state->thread};
}

void sparing_note_call(struct sparing *sparing, struct sparing_thread *state,
                       const struct call *call, bool is_wait)
{
    state->has_waited |= is_wait;
    /* A launched command's filter stops even a spared thread, which then misses nothing. */
    if (is_wait)
        take_back(state);
    if (state->has_waited || state->is_spared || sparing->context->options->calls)
        return;
    if (++state->needless_stops < NEEDLESS_STOPS_ALLOWED)
        return;
    if (LIST_EMPTY(&sparing->spared))
        engine_tick(sparing->context->engine);
    state->is_spared = true;
    state->abi = call->abi;
    LIST_INSERT_HEAD(&sparing->spared, state, link);
    engine_spare_thread(state->thread, true);
}

void sparing_forget(struct sparing_thread *state)
{
    if (state->is_spared)
        LIST_REMOVE(state, link);
    state->is_spared = false;
}

static bool is_found_waiting(const struct sparing *sparing, const struct sparing_thread *state)
{
    pid_t tid = state->thread->identity.tid;
    struct proc_syscall seen;
    if (!proc_syscall(tid, &seen))
        return false;
    struct call call = {.info = proc_identify_call(tid, state->abi, &seen), .abi = state->abi};
    memcpy(call.arguments, seen.arguments, sizeof call.arguments);
    return sparing->is_wait(state->thread, &call);
}

int64_t sparing_review(struct sparing *sparing, int64_t now)
{
    if (now < sparing->next_review_ns)
        return sparing->next_review_ns;
    for (struct sparing_thread *state = LIST_FIRST(&sparing->spared), *next; state; state = next) {
        next = LIST_NEXT(state, link);
        if (!is_found_waiting(sparing, state))
            continue;
        state->has_waited = true;
        take_back(state);
        emit_caveat(sparing->context, state->thread->process,
                    "the first wake-ups of thread %d may be missing: it was let run free after "
                    "%d calls with no timed wait",
                    state->thread->identity.tid, NEEDLESS_STOPS_ALLOWED);
    }
    if (LIST_EMPTY(&sparing->spared))
        return NEVER;
    sparing->next_review_ns = now + MAX(SHORTEST_REST_NS, REST_FACTOR * (now_ns() - now));
    return sparing->next_review_ns;
}
