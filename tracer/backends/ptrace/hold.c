#include "tracer/backends/ptrace/hold.h"

#include "base/clock.h"
#include "tracer/backends/ptrace/interrupt.h"
#include "tracer/backends/ptrace/state.h"
#include "tracer/backends/ptrace/tasks.h"
#include "tracer/core/emit.h"
#include "tracer/core/hooks.h"
#include "tracer/policy/interruption.h"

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

void keep_thread(struct thread *thread)
{
    thread->stop_reasons |= STOP_TO_HOLD;
    traced(thread->process)->keeps_threads |= traced(thread->process)->hold < HOLD_STOPPING;
}

static void resume_held(struct process *process)
{
    struct thread *thread;
    LIST_FOREACH (thread, &process->threads, siblings) {
        set_stop_reason(&thread->stop_reasons, STOP_TO_HOLD, false);
        if (is_held(tracee_of(thread)))
            resume(tracee_of(thread), 0);
    }
}

void release_kept_threads(struct process *process, bool after_hold)
{
    traced(process)->keeps_threads = false;
    if (!after_hold && traced(process)->hold != HOLD_STOPPING)
        resume_held(process);
}

static bool must_wait(const struct traced_process *owner)
{
    return owner->partly_attached || owner->keeps_threads;
}

void leave_harmed_process(struct thread *thread)
{
    struct process *process = thread->process;
    if (traced(process)->leaving || !process->counted || process->trace->filtered)
        return;
    AUTO_FREE char *warning =
        format_text("stopped tracing %d (%s): while it is traced, signals that it ignores "
                    "interrupt its %s calls",
                    process->identity.pid, process->identity.name, traced(process)->harmed_call);
    emit_warning(process->trace, warning);
    traced(process)->leaving = true;
    NOTIFY(process->trace->backends, process_leaving, process);
    hold_process_and_thread(thread);
}

static bool is_blocked(const struct thread *thread, int64_t now)
{
    const struct tracee *tracee = tracee_of(thread);
    return run_state(tracee) == RUN_TO_EXIT && call_stack_state(&thread->calls) == CALL_RUNNING &&
           now - tracee->watch.resumed_ns > BLOCKED_AFTER_NS;
}

bool is_parked(const struct thread *thread)
{
    const struct tracee *tracee = tracee_of(thread);
    if (interrupt_is_pending(tracee) || !call_stack_current(&thread->calls))
        return false;
    /* A call that is not a wait may be changing the address space. */
    const struct syscall_info *call = thread->calls.top->call.info;
    if (call->wait_rule == RULE_WORK && !((call->sets & SET_DESC) && !(call->sets & SET_MEMORY)))
        return false;
    return run_state(tracee) == RUN_FREE
               ? safe_interrupt_awaits_return(&tracee->interrupt)
               : is_blocked(thread, now_ns()) && interrupt_would_harm(thread);
}

/* A process that is only to be detached needs no promise that a sleeper stops when it wakes. */
static bool is_left_asleep(const struct thread *thread)
{
    const struct traced_process *owner = traced(thread->process);
    bool only_detaches = (thread->process->trace->detaching || owner->harmed_call) &&
                         thread->process->backend == BACKEND_PTRACE;
    return is_parked(thread) ||
           (only_detaches && is_running(tracee_of(thread)) &&
            !interrupt_is_pending(tracee_of(thread)) && interrupt_would_harm(thread) &&
            (thread->calls.top->state == CALL_PRESUMED || is_blocked(thread, now_ns())));
}

void hold_stop_if_prepared(struct traced_process *owner)
{
    if (owner->hold != HOLD_PREPARING || must_wait(owner))
        return;
    int64_t now = now_ns();
    struct thread *thread;
    /* The cheap test first: this runs at every stop while preparing. */
    LIST_FOREACH (thread, &owner->process.threads, siblings) {
        if (run_state(tracee_of(thread)) == RUN_FREE && !is_left_asleep(thread))
            return;
    }
    /* The others are not made to wait for a thread that cannot stop. */
    LIST_FOREACH (thread, &owner->process.threads, siblings) {
        if (is_blocked(thread, now) && !is_left_asleep(thread) &&
            ((thread->calls.top->call.info->traits & TRAIT_CLONES) || interrupt_would_harm(thread)))
            return;
    }
    begin_phase(owner, HOLD_STOPPING, STOPPING_NS);
}

static bool is_wholly_held(const struct process *process)
{
    const struct thread *thread;
    LIST_FOREACH (thread, &process->threads, siblings) {
        if (!is_held(tracee_of(thread)) && !is_left_asleep(thread))
            return false;
    }
    return true;
}

/* An ignored signal is queued for as long as the thread that it is addressed to is traced, and may
 * wake any other. Threads whose call would then fail go last, the main thread first among them. */
static void detach_held(struct process *process)
{
    struct ptracer *ptracer = ptracer_of(process);
    struct thread *thread, *next;
    for (int pass = 0; pass < 3; pass++) {
        LIST_FOREACH (thread, &process->threads, siblings) {
            const struct stopped_call *call = current_call(tracee_of(thread));
            int turn = !call || !call->restarted_by_us ? 0 : thread->id == process->id ? 1 : 2;
            if (turn == pass && is_held(tracee_of(thread))) {
                tracee_detach(tracee_of(thread));
                ptracer->command_detached |= thread->identity.tid == ptracer->command;
            }
        }
    }
    for (thread = LIST_FIRST(&process->threads); thread; thread = next) {
        next = LIST_NEXT(thread, siblings);
        /* A sleeper follows when it wakes. */
        set_stop_reason(&thread->stop_reasons, STOP_TO_HOLD, !process->trace->detaching);
        if (run_state(tracee_of(thread)) == DETACHED)
            tracee_remove(tracee_of(thread));
    }
}

static void end_hold(struct traced_process *owner, bool complete)
{
    struct process *process = &owner->process;
    set_hold(owner, HOLD_NONE, 0);
    /* A backend may run a thread and wait for it. */
    waiter_use_sigchld(&ptracer_of(process)->waiter, true);
    if (process->started)
        NOTIFY(process->trace->backends, process_held, process, complete);
    if (owner->leaving && owner->harmed_call && owner->hold == HOLD_NONE)
        process_end(process);
    if (!process->counted && !process->trace->filtered && owner->hold == HOLD_NONE)
        detach_held(process);
    else
        resume_held(process);
}

int64_t advance_holds(struct ptracer *ptracer, int64_t now)
{
    int64_t next_ns = NEVER;
    for (struct traced_process *owner = LIST_FIRST(&ptracer->holding), *next; owner; owner = next) {
        next = LIST_NEXT(owner, holding);
        if (owner->hold == HOLD_POSTPONED && now < owner->hold_deadline_ns) {
            next_ns = MIN(next_ns, owner->hold_deadline_ns);
            continue;
        }
        next_ns = MIN(next_ns, now + CHECK_AGAIN_NS);
        if (must_wait(owner))
            continue;
        if (owner->hold == HOLD_POSTPONED || !owner->hold_deadline_ns)
            begin_phase(owner, HOLD_PREPARING, PREPARING_NS);
        hold_stop_if_prepared(owner);
        bool complete = owner->hold == HOLD_STOPPING && is_wholly_held(&owner->process);
        if (complete || now >= owner->hold_deadline_ns) {
            end_hold(owner, complete);
            next_ns = now;
        }
    }
    return next_ns;
}
