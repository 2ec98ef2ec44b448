#include "tracer/backends/ptrace/tasks.h"

#include "base/clock.h"
#include "tracer/backends/ptrace/budget.h"
#include "tracer/backends/ptrace/engine.h"
#include "tracer/backends/ptrace/hold.h"
#include "tracer/backends/ptrace/pause.h"
#include "tracer/backends/ptrace/spans.h"
#include "tracer/backends/ptrace/usage.h"

#include <string.h>

static void emit_about(struct traced_process *process, struct event event)
{
    event.process = &process->process.identity;
    emit(&process->engine->context.sink, &event);
}

struct traced_process *traced_process_add(struct engine *engine, pid_t pid, pid_t ppid)
{
    struct traced_process *process = NEW(struct traced_process);
    process->id = pid;
    process->engine = engine;
    process->timed = true;
    process->process.identity =
        (struct process_identity){.serial = ++engine->last_serial, .pid = pid, .ppid = ppid};
    LIST_INSERT_HEAD(&engine->all_processes, process, all);
    lookup_add(engine->processes, process);
    return process;
}

struct tracee *tracee_add(struct traced_process *process, pid_t tid)
{
    struct tracee *tracee = NEW(struct tracee);
    tracee->id = tid;
    tracee->thread.identity.tid = tid;
    tracee->thread.process = &process->process;
    tracee->pursuit.nudge = -1;
    tracee->alarm_ns = NEVER;
    LIST_INSERT_HEAD(&process->process.threads, &tracee->thread, siblings);
    process->process.thread_count++;
    lookup_add(process->engine->tracees, tracee);
    return tracee;
}

void tracee_renumber(struct tracee *tracee, pid_t tid)
{
    struct engine *engine = engine_of(tracee);
    hash_remove(engine->tracees, tracee);
    tracee->id = tid;
    tracee->thread.identity.tid = tid;
    lookup_add(engine->tracees, tracee);
    /* An open schedstat file goes with the number, not with the thread. */
    if (tracee->watch.kind == CLOCK_KIND_SCHEDSTAT)
        stopwatch_release(&engine->clocks, &tracee->watch);
}

void process_refresh_flags(struct traced_process *process)
{
    const struct engine *engine = process->engine;
    struct process *public = &process->process;
    public->sees_every_call = process->timed && engine->context.options->calls &&
                              engine->context.options->budget == 0 &&
                              (!engine->filtered || process->has_own_filter);
    if (!process->timed || process->free_running_threads)
    public->unbroken_since_ns = NEVER;
    else if (public->unbroken_since_ns == NEVER) public->unbroken_since_ns = now_ns();
}

void process_refresh_name(struct traced_process *process)
{
    if (proc_name_process(&process->process.identity) && process->counted)
        emit_about(process, (struct event){.kind = EVENT_PROCESS_NAMED});
}

void process_announce_clock(struct traced_process *process)
{
    struct method method = clocks_describe(&process->engine->clocks, process->clock);
    method.fallback_reason = process->stops_reason;
    emit_about(process, (struct event){.kind = EVENT_METHOD, .method = &method});
}

void engine_explain_stops(struct process *process, const char *reason)
{
    struct traced_process *record = traced(process);
    free(record->stops_reason);
    record->stops_reason = copy_text(reason);
    if (record->counted)
        process_announce_clock(record);
}

bool engine_is_counted(const struct process *process)
{
    return traced(process)->counted;
}

void process_start_tending(struct traced_process *process, const struct origin *origin)
{
    process->tended = true;
    inline_observer.process_started(process->engine->observers[OBSERVER_INLINE], &process->process,
                                    origin);
}

void tracee_start_counting(struct tracee *tracee, const struct origin *origin)
{
    struct thread_identity *identity = &tracee->thread.identity;
    if (origin->creator)
        memcpy(identity->name, origin->creator->identity.name, sizeof identity->name);
    else
        proc_read_name(identity->tid, identity->name);
    tracee->named_at_ns = now_ns();
    usage_start_thread(tracee, origin);
    engine_of(tracee)->counted_threads++;
    NOTIFY(engine_of(tracee), thread_started, &tracee->thread, origin);
}

void process_start_counting(struct traced_process *process, const struct origin *origin)
{
    struct engine *engine = process->engine;
    process->counted = true;
    engine->counted_processes++;
    process_refresh_flags(process);
    usage_start_process(process, origin);
    emit_about(process, (struct event){.kind = EVENT_PROCESS_NAMED});
    process->clock = CLOCK_KIND_COUNT - 1;
    while (!engine->clocks.available[process->clock])
        process->clock--;
    process_announce_clock(process);
    NOTIFY(engine, process_started, &process->process, origin);
    struct thread *thread;
    LIST_FOREACH (thread, &process->process.threads, siblings)
        tracee_start_counting(tracee_of(thread), origin);
}

static void tracee_stop_counting(struct tracee *tracee)
{
    budget_end(tracee);
    cut_off_calls(tracee);
    usage_account_thread(tracee);
    NOTIFY(engine_of(tracee), thread_ended, &tracee->thread);
    engine_of(tracee)->counted_threads--;
    stopwatch_release(&engine_of(tracee)->clocks, &tracee->watch);
}

void process_stop_counting(struct traced_process *process)
{
    struct thread *thread;
    LIST_FOREACH (thread, &process->process.threads, siblings)
        tracee_stop_counting(tracee_of(thread));
    usage_report(process);
    NOTIFY(process->engine, process_ended, &process->process);
    process->counted = false;
    process->engine->counted_processes--;
}

static void process_remove(struct traced_process *process)
{
    cancel_hold(process);
    LIST_REMOVE(process, all);
    hash_remove(process->engine->processes, process);
    free(process->stops_reason);
    free(process);
}

void tracee_remove(struct tracee *tracee)
{
    struct traced_process *process = process_of(tracee);
    bool last = process->process.thread_count == 1;
    if (process->counted && last) {
        process_refresh_name(process);
        process_stop_counting(process);
        emit_about(process, (struct event){.kind = EVENT_PROCESS_ENDED});
    } else if (process->counted) {
        tracee_stop_counting(tracee);
    } else if (process->tended && last) {
        inline_observer.process_ended(process->engine->observers[OBSERVER_INLINE],
                                      &process->process);
    }
    end_pursuit(tracee);
    tracee_clear_alarm(tracee);
    stopwatch_release(&process->engine->clocks, &tracee->watch);
    LIST_REMOVE(&tracee->thread, siblings);
    process->process.thread_count--;
    hash_remove(process->engine->tracees, tracee);
    free(tracee->suspended.items);
    free(tracee);
    if (last)
        process_remove(process);
}

void tracee_set_alarm(struct tracee *tracee, int64_t at_ns)
{
    struct engine *engine = engine_of(tracee);
    if (at_ns >= tracee->alarm_ns)
        return;
    if (tracee->alarm_ns == NEVER)
        LIST_INSERT_HEAD(&engine->alarmed, tracee, alarmed);
    tracee->alarm_ns = at_ns;
    engine->next_alarm_ns = MIN(engine->next_alarm_ns, at_ns);
}

void tracee_clear_alarm(struct tracee *tracee)
{
    if (tracee->alarm_ns != NEVER)
        LIST_REMOVE(tracee, alarmed);
    tracee->alarm_ns = NEVER;
}
