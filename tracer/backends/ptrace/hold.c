#include "tracer/backends/ptrace/hold.h"

#include "base/clock.h"
#include "tracer/backends/ptrace/pause.h"
#include "tracer/backends/ptrace/stops.h"
#include "tracer/backends/ptrace/transfer.h"

#include <sys/ptrace.h>

enum { CROWD = 64 };
#define GATHERING_NS (500 * NS_PER_MS)
#define STOPPING_NS (250 * NS_PER_MS)
#define PER_THREAD_NS (500 * NS_PER_US)
#define BLOCKED_AFTER_NS NS_PER_MS
#define LOOK_AGAIN_NS NS_PER_MS

static int64_t allowance_ns(const struct traced_process *process)
{
    return (int64_t)process->process.thread_count * PER_THREAD_NS;
}

void engine_hold(struct process *process)
{
    struct traced_process *record = traced(process);
    if (record->hold >= HOLD_GATHERING)
        return;
    if (record->hold == HOLD_NONE)
        LIST_INSERT_HEAD(&record->engine->holding, record, holding);
    record->hold = HOLD_GATHERING;
    record->hold_deadline_ns = 0;
}

void engine_hold_later(struct process *process, int64_t delay_ns)
{
    struct traced_process *record = traced(process);
    if (record->hold != HOLD_NONE)
        return;
    engine_hold(process);
    record->hold = HOLD_POSTPONED;
    record->hold_deadline_ns = now_ns() + delay_ns;
}

void engine_keep_for_hold(struct thread *thread)
{
    tracee_of(thread)->kept = true;
    engine_hold(thread->process);
}

void engine_revisit(struct thread *thread)
{
    struct tracee *tracee = tracee_of(thread);
    tracee->held = tracee->stopped = tracee->in_kernel = false;
    tracee->mode = RUN_STEPPING;
}

void cancel_hold(struct traced_process *process)
{
    if (process->hold != HOLD_NONE)
        LIST_REMOVE(process, holding);
    process->hold = HOLD_NONE;
}

static bool could_stop_soon(const struct tracee *tracee, int64_t now)
{
    if (tracee->stopped)
        return true;
    bool blocked =
        tracee->open.state == CALL_RUNNING && now - tracee->watch.resumed_ns > BLOCKED_AFTER_NS;
    if (blocked && (tracee->open.call.info->id == SYSCALL_vfork || is_in_fragile_transfer(tracee)))
        return false;
    return tracee->mode != RUN_FREE;
}

void try_to_close_in(struct traced_process *process)
{
    int64_t now = now_ns();
    struct thread *thread;
    if (process->partly_attached)
        return;
    /* The cheap test first: this runs at every stop while gathering. */
    LIST_FOREACH (thread, &process->process.threads, siblings) {
        if (tracee_of(thread)->mode == RUN_FREE && !tracee_of(thread)->stopped)
            return;
    }
    LIST_FOREACH (thread, &process->process.threads, siblings) {
        if (!could_stop_soon(tracee_of(thread), now))
            return;
    }
    process->hold = HOLD_STOPPING;
    process->hold_deadline_ns = now + STOPPING_NS + allowance_ns(process);
    pursue_stops(process);
}

static bool is_wholly_held(const struct traced_process *process)
{
    const struct thread *thread;
    LIST_FOREACH (thread, &process->process.threads, siblings) {
        if (!tracee_of(thread)->held)
            return false;
    }
    return true;
}

static void detach(struct tracee *tracee)
{
    if (tracee->held)
        ptrace(PTRACE_DETACH, tid_of(tracee), 0, 0);
    tracee->held = false;
}

/* Ignored signals are queued for as long as their addressee is traced, and wake whoever is free. So
 * threads that this would harm go last, the main thread first among them. */
static void detach_all(struct traced_process *process)
{
    struct tracee *main_thread = lookup_id(process->engine->tracees, process->id);
    struct thread *thread;
    LIST_FOREACH (thread, &process->process.threads, siblings) {
        if (!tracee_of(thread)->open.restart_is_ours)
            detach(tracee_of(thread));
    }
    if (main_thread)
        detach(main_thread);
    LIST_FOREACH (thread, &process->process.threads, siblings)
        detach(tracee_of(thread));
    for (size_t left = process->process.thread_count; left > 0; left--)
        tracee_remove(tracee_of(LIST_FIRST(&process->process.threads)));
}

static void end_hold(struct traced_process *process, bool complete)
{
    struct engine *engine = process->engine;
    cancel_hold(process);
    ask_for_hints(&engine->waiter, true); /* an observer may run a thread and wait for it */
    if (process->counted) {
        NOTIFY(engine, process_held, &process->process, complete);
    } else if (process->tended) {
        inline_observer.process_held(engine->observers[OBSERVER_INLINE], &process->process,
                                     complete);
    }
    if (!process->counted && !engine->filtered && process->hold == HOLD_NONE &&
        is_wholly_held(process)) {
        detach_all(process);
        return;
    }
    struct thread *thread;
    LIST_FOREACH (thread, &process->process.threads, siblings) {
        tracee_of(thread)->kept = false;
        if (tracee_of(thread)->held)
            resume(tracee_of(thread), 0);
    }
}

/* A wait for any tracee walks them all, so a crowd would take time in the square of its size. */
bool serve_crowds(struct engine *engine)
{
    pid_list due = {0};
    struct traced_process *process;
    struct thread *thread;
    LIST_FOREACH (process, &engine->holding, holding) {
        if (process->hold < HOLD_GATHERING || process->process.thread_count < CROWD)
            continue;
        LIST_FOREACH (thread, &process->process.threads, siblings) {
            const struct tracee *tracee = tracee_of(thread);
            if (!tracee->held && (tracee->interrupted || !tracee->in_kernel))
                ARRAY_PUSH(&due, tid_of(tracee));
        }
    }
    size_t served = 0;
    struct stop stop;
    ARRAY_FOREACH (tid, &due) {
        if (peek_stop(&engine->waiter, *tid, &stop)) {
            serve_stop(engine, &stop);
            served++;
        }
    }
    free(due.items);
    return served >= CROWD / 8;
}

int64_t advance_holds(struct engine *engine, int64_t now)
{
    bool ended = false;
    for (struct traced_process *process = LIST_FIRST(&engine->holding), *next; process;
         process = next) {
        next = LIST_NEXT(process, holding);
        if (process->partly_attached ||
            (process->hold == HOLD_POSTPONED && now < process->hold_deadline_ns))
            continue;
        if (process->hold == HOLD_POSTPONED)
            engine_hold(&process->process);
        if (!process->hold_deadline_ns) {
            process->hold_deadline_ns = now + GATHERING_NS + allowance_ns(process);
            pursue_stops(process);
        }
        if (process->hold == HOLD_GATHERING)
            try_to_close_in(process);
        bool complete = is_wholly_held(process);
        if (complete || now >= process->hold_deadline_ns) {
            end_hold(process, complete);
            ended = true;
        }
    }
    return ended ? now : LIST_EMPTY(&engine->holding) ? NEVER : now + LOOK_AGAIN_NS;
}
