#include "tracer/backends/ptrace/state.h"

#include "base/clock.h"

#include <assert.h>
#include <sys/ptrace.h>

struct stateful_tracee {
    struct tracee tracee;
    enum run_state state;
    bool interrupt_pending;
};

#define BIT(state) (1U << (state))
/* Which stop comes is for the kernel to say. */
#define ANY_STOP                                                                 \
    (BIT(STOPPED_IN_CALL) | BIT(STOPPED_OUTSIDE_CALL) | BIT(STOPPED_BY_SIGNAL) | \
     BIT(STOPPED_BY_TRAP) | BIT(STOPPED_WITH_GROUP))

static const unsigned next_states[] = {
    [RUN_FREE] = ANY_STOP,
    [RUN_TO_ENTRY] = ANY_STOP,
    [RUN_TO_EXIT] = ANY_STOP,
    [RUN_LISTENING] = ANY_STOP,
    [STOPPED_IN_CALL] = BIT(RUN_FREE) | BIT(RUN_TO_EXIT),
    [STOPPED_OUTSIDE_CALL] = BIT(RUN_FREE) | BIT(RUN_TO_ENTRY),
    [STOPPED_BY_SIGNAL] = BIT(RUN_FREE) | BIT(RUN_TO_ENTRY),
    [STOPPED_BY_TRAP] = BIT(RUN_FREE) | BIT(RUN_TO_ENTRY) | BIT(HELD),
    [STOPPED_WITH_GROUP] = BIT(RUN_LISTENING) | BIT(HELD_WITH_GROUP),
    [HELD] = BIT(RUN_FREE) | BIT(RUN_TO_ENTRY) | BIT(DETACHED),
    [HELD_WITH_GROUP] = BIT(RUN_LISTENING) | BIT(DETACHED),
    [DETACHED] = 0,
};

static struct stateful_tracee *stateful(const struct tracee *tracee)
{
    return CONTAINER_OF(tracee, struct stateful_tracee, tracee);
}

/* A wrong request could lose a signal or wake a stopped job. Our death does neither. */
static void move_to(struct tracee *tracee, enum run_state state)
{
    assert(next_states[run_state(tracee)] & BIT(state));
    stateful(tracee)->state = state;
}

struct tracee *tracee_new(bool newborn)
{
    struct stateful_tracee *added = NEW(struct stateful_tracee);
    added->interrupt_pending = newborn;
    return &added->tracee;
}

void tracee_free(struct tracee *tracee)
{
    free(stateful(tracee));
}

enum run_state run_state(const struct tracee *tracee)
{
    return stateful(tracee)->state;
}

bool interrupt_is_pending(const struct tracee *tracee)
{
    return stateful(tracee)->interrupt_pending;
}

void tracee_stopped(struct tracee *tracee, enum run_state state)
{
    move_to(tracee, state);
    stateful(tracee)->interrupt_pending = false;
}

void tracee_hold(struct tracee *tracee)
{
    move_to(tracee, run_state(tracee) == STOPPED_WITH_GROUP ? HELD_WITH_GROUP : HELD);
}

void tracee_left_hold(struct tracee *tracee)
{
    move_to(tracee, RUN_TO_ENTRY);
}

void tracee_resume(struct tracee *tracee, bool syscall_stops, int signal)
{
    static const int requests[] = {[RUN_FREE] = PTRACE_CONT,
                                   [RUN_TO_ENTRY] = PTRACE_SYSCALL,
                                   [RUN_TO_EXIT] = PTRACE_SYSCALL,
                                   [RUN_LISTENING] = PTRACE_LISTEN};
    enum run_state from = run_state(tracee);
    enum run_state to = from == STOPPED_WITH_GROUP || from == HELD_WITH_GROUP ? RUN_LISTENING
                        : !syscall_stops                                      ? RUN_FREE
                        : from == STOPPED_IN_CALL                             ? RUN_TO_EXIT
                                                                              : RUN_TO_ENTRY;
    move_to(tracee, to);
    stopwatch_start(&tracee->watch, now_ns());
    /* This fails only if the thread has been killed, and then its end is the next stop. */
    ptrace(requests[to], tid_of(tracee), 0, signal);
}

void tracee_detach(struct tracee *tracee)
{
    move_to(tracee, DETACHED);
    ptrace(PTRACE_DETACH, tid_of(tracee), 0, 0);
}

void tracee_interrupt(struct tracee *tracee)
{
    stateful(tracee)->interrupt_pending = ptrace(PTRACE_INTERRUPT, tid_of(tracee), 0, 0) == 0;
    /* One that follows a failed call cannot be the cause of that failure. */
    process_of(tracee)->disturbances += !(tracee->thread.stop_reasons & STOP_TO_RESTART);
}

bool is_in_ptrace_stop(const struct tracee *tracee)
{
    unsigned long message;
    return !is_running(tracee) || ptrace(PTRACE_GETEVENTMSG, tid_of(tracee), 0, &message) == 0;
}

void tracee_interrupt_unless_stopped(struct tracee *tracee)
{
    /* The interrupt would outlast that stop, and hit the call that follows. */
    if (!interrupt_is_pending(tracee) && !is_in_ptrace_stop(tracee))
        tracee_interrupt(tracee);
}
