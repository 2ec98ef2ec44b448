#include "tracer/backends/ptrace/hold.h"

#include "base/clock.h"
#include "tracer/backends/ptrace/interrupt.h"
#include "tracer/backends/ptrace/state.h"
#include "tracer/backends/ptrace/tasks.h"
#include "tracer/core/hooks.h"
#include "tracer/policy/transfer.h"

#define PREPARING_NS (500 * NS_PER_MS)
#define STOPPING_NS (250 * NS_PER_MS)
#define PER_THREAD_NS (500 * NS_PER_US)
#define BLOCKED_AFTER_NS NS_PER_MS
#define CHECK_AGAIN_NS NS_PER_MS

static void set_hold(struct traced_process *owner, enum hold_state hold, int64_t deadline_ns)
{
    if (owner->hold == HOLD_NONE)
        LIST_INSERT_HEAD(&ptracer_of(&owner->process)->holding, owner, holding);
    else if (hold == HOLD_NONE)
        LIST_REMOVE(owner, holding);
    owner->hold = hold;
    owner->hold_deadline_ns = deadline_ns;
    set_stop_reason(&owner->process.stop_reasons, STOP_TO_PREPARE_HOLD, hold >= HOLD_PREPARING);
    set_stop_reason(&owner->process.stop_reasons, STOP_TO_HOLD, hold == HOLD_STOPPING);
}

static void begin_phase(struct traced_process *owner, enum hold_state hold, int64_t length_ns)
{
    set_hold(owner, hold,
             now_ns() + length_ns + (int64_t)owner->process.thread_count * PER_THREAD_NS);
    seek_stops(&owner->process);
}

void hold_process(struct process *process)
{
    /* advance_holds sets the deadline, once all threads are attached. */
    if (traced(process)->hold < HOLD_PREPARING)
        set_hold(traced(process), HOLD_PREPARING, 0);
}

void hold_process_later(struct process *process, int64_t delay_ns)
{
    if (traced(process)->hold == HOLD_NONE)
        set_hold(traced(process), HOLD_POSTPONED, now_ns() + delay_ns);
}

void hold_process_and_thread(struct thread *thread)
{
    thread->stop_reasons |= STOP_TO_HOLD;
    hold_process(thread->process);
}

static bool is_blocked_for_long(const struct thread *thread, int64_t now)
{
    const struct tracee *tracee = tracee_of(thread);
    return is_running(tracee) && call_stack_state(&thread->calls) == CALL_RUNNING &&
           now - tracee->watch.resumed_ns > BLOCKED_AFTER_NS &&
           (thread->calls.top->call.info->id == SYSCALL_vfork || is_in_transfer(thread));
}

void hold_stop_if_prepared(struct traced_process *owner)
{
    if (owner->hold != HOLD_PREPARING || owner->partly_attached)
        return;
    int64_t now = now_ns();
    struct thread *thread;
    /* The cheap test first: this runs at every stop while preparing. */
    LIST_FOREACH (thread, &owner->process.threads, siblings) {
        if (run_state(tracee_of(thread)) == RUN_FREE)
            return;
    }
    LIST_FOREACH (thread, &owner->process.threads, siblings) {
        if (is_blocked_for_long(thread, now))
            return;
    }
    begin_phase(owner, HOLD_STOPPING, STOPPING_NS);
}

static bool is_wholly_held(const struct process *process)
{
    const struct thread *thread;
    LIST_FOREACH (thread, &process->threads, siblings) {
        if (!is_held(tracee_of(thread)))
            return false;
    }
    return true;
}

/* An ignored signal is queued for as long as the thread that it is addressed to is traced, and may
 * wake any other. Threads whose call would then fail go last, the main thread first among them. */
static void detach_all(struct process *process)
{
    struct thread *thread;
    for (int pass = 0; pass < 3; pass++) {
        LIST_FOREACH (thread, &process->threads, siblings) {
            const struct stopped_call *call = current_call(tracee_of(thread));
            int turn = !call || !call->restarted_by_us ? 0 : thread->id == process->id ? 1 : 2;
            if (turn == pass)
                tracee_detach(tracee_of(thread));
        }
    }
    traced_process_remove(process);
}

static void end_hold(struct traced_process *owner, bool complete)
{
    struct process *process = &owner->process;
    set_hold(owner, HOLD_NONE, 0);
    /* A backend may run a thread and wait for it. */
    waiter_use_sigchld(&ptracer_of(process)->waiter, true);
    if (process->started)
        NOTIFY(process->trace->backends, process_held, process, complete);
    if (!process->counted && !process->trace->filtered && owner->hold == HOLD_NONE &&
        is_wholly_held(process)) {
        detach_all(process);
        return;
    }
    struct thread *thread;
    LIST_FOREACH (thread, &process->threads, siblings) {
        set_stop_reason(&thread->stop_reasons, STOP_TO_HOLD, false);
        if (is_held(tracee_of(thread)))
            resume(tracee_of(thread), 0);
    }
}

int64_t advance_holds(struct ptracer *ptracer, int64_t now)
{
    bool ended = false;
    for (struct traced_process *owner = LIST_FIRST(&ptracer->holding), *next; owner; owner = next) {
        next = LIST_NEXT(owner, holding);
        if (owner->partly_attached ||
            (owner->hold == HOLD_POSTPONED && now < owner->hold_deadline_ns))
            continue;
        if (owner->hold == HOLD_POSTPONED || !owner->hold_deadline_ns)
            begin_phase(owner, HOLD_PREPARING, PREPARING_NS);
        hold_stop_if_prepared(owner);
        bool complete = is_wholly_held(&owner->process);
        if (complete || now >= owner->hold_deadline_ns) {
            end_hold(owner, complete);
            ended = true;
        }
    }
    return ended ? now : LIST_EMPTY(&ptracer->holding) ? NEVER : now + CHECK_AGAIN_NS;
}
