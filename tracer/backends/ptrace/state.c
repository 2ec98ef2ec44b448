#include "tracer/backends/ptrace/state.h"

#include "base/clock.h"
#include "tracer/os/memory.h"

#include <assert.h>
#include <sys/ptrace.h>

struct stateful_tracee {
    struct tracee tracee;
    enum run_state state;
    bool interrupt_pending;
    bool may_lock_memory;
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

/* An munmap, for one, keeps the address space locked while it waits for a file system. */
static bool may_lock_memory(const struct tracee *tracee)
{
    const struct open_call *open = call_stack_current(&tracee->thread.calls);
    return run_state(tracee) == RUN_FREE ||
           (run_state(tracee) == RUN_TO_EXIT &&
            (!open || (open->call.info->sets & (SET_MEMORY | SET_IPC)) ||
             ((open->call.info->sets & SET_PROCESS) && open->call.info->wait_rule != RULE_CHILD)));
}

static void count_locker(struct tracee *tracee, bool may_lock)
{
    process_of(tracee)->memory_lockers += may_lock - stateful(tracee)->may_lock_memory;
    stateful(tracee)->may_lock_memory = may_lock;
    bool unlocked = !process_of(tracee)->memory_lockers && !process_of(tracee)->shares_memory &&
                    !process_of(tracee)->partly_attached;
    set_unlocked_address_space(unlocked && !is_running(tracee) && !is_held(tracee) ? tid_of(tracee)
                                                                                   : 0);
}

/* A wrong request could lose a signal or wake a stopped job. Our death does neither. */
static void move_to(struct tracee *tracee, enum run_state state)
{
    assert(next_states[run_state(tracee)] & BIT(state));
    stateful(tracee)->state = state;
    count_locker(tracee, may_lock_memory(tracee));
}

struct tracee *tracee_new(struct process *process, pid_t tid, bool newborn)
{
    struct stateful_tracee *added = NEW(struct stateful_tracee);
    added->interrupt_pending = newborn;
    thread_link(&added->tracee.thread, process, tid);
    count_locker(&added->tracee, true);
    return &added->tracee;
}

void tracee_free(struct tracee *tracee)
{
    count_locker(tracee, false);
    set_unlocked_address_space(0);
    thread_unlink(&tracee->thread);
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
