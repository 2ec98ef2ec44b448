#include "tracer/backends/ptrace/engine.h"

#include "base/clock.h"
#include "tracer/backends/ptrace/budget.h"
#include "tracer/backends/ptrace/doorbell.h"
#include "tracer/backends/ptrace/hold.h"
#include "tracer/backends/ptrace/lifecycle.h"
#include "tracer/backends/ptrace/pause.h"
#include "tracer/backends/ptrace/repair.h"
#include "tracer/backends/ptrace/spans.h"
#include "tracer/backends/ptrace/stops.h"
#include "tracer/backends/ptrace/usage.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/ptrace.h>

const struct observer *const all_observers[OBSERVER_COUNT] = {
    [OBSERVER_TARGETS] = &targets_observer, [OBSERVER_STACKS] = &stacks_observer,
    [OBSERVER_CPU] = &cpu_observer,         [OBSERVER_FAULTS] = &faults_observer,
    [OBSERVER_WAKEUPS] = &wakeups_observer, [OBSERVER_INLINE] = &inline_observer,
};

static void note_needed_calls(struct engine *engine, enum observer_id id)
{
    if (!engine->observers[id] || !all_observers[id]->needs_call)
        return;
    for (enum syscall_id call = SYSCALL_UNKNOWN + 1; call < SYSCALL_COUNT; call++) {
        if (all_observers[id]->needs_call(engine->observers[id], syscall_by_id(call)))
            engine->wants_calls = engine->needed_calls[call] = true;
    }
}

char *engine_open(struct engine *engine, const struct trace_options *options,
                  struct event_sink sink)
{
    engine->context = (struct trace_context){options, sink, engine};
    engine->tracees = lookup_by_id_new(NULL);
    engine->processes = lookup_by_id_new(NULL);
    engine->next_alarm_ns = NEVER;
    engine->wants_calls = options->calls != NULL;
    clocks_init(&engine->clocks);
    char *error = NULL;
    for (enum observer_id id = 0; id < OBSERVER_COUNT && !error; id++) {
        if (all_observers[id]->open)
            engine->observers[id] = all_observers[id]->open(&engine->context, &error);
        note_needed_calls(engine, id);
    }
    return error;
}

void engine_close(struct engine *engine)
{
    NOTIFY(engine, close);
    hash_free(engine->tracees);
    hash_free(engine->processes);
    free(engine->unclaimed.items);
    free(engine->acquaintances.items);
}

unsigned long engine_ptrace_options(const struct engine *engine, bool filtered)
{
    /* Without TRACESYSGOOD from the very start, our death would leave a SIGTRAP behind. */
    unsigned long options =
        PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT;
    if (engine->context.options->follow || engine->context.options->in_process || filtered)
        options |= PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK;
    /* With no tracer, the filter's calls would fail with ENOSYS. */
    if (filtered)
        options |= PTRACE_O_TRACESECCOMP | PTRACE_O_EXITKILL;
    return options;
}

void engine_wake(struct engine *engine)
{
    pid_t tid = engine->tid;
    if (tid)
        doorbell_ring(tid);
}

void engine_tick(struct engine *engine)
{
    engine->tick_requested = true;
    engine_wake(engine);
}

static void run_ticks(struct engine *engine, int64_t now)
{
    engine->tick_requested = false;
    engine->next_tick_ns = NEVER;
    for (int id = 0; id < OBSERVER_COUNT && !engine->releasing; id++) {
        if (engine->observers[id] && all_observers[id]->tick) {
            int64_t next_ns = all_observers[id]->tick(engine->observers[id], now);
            engine->next_tick_ns = MIN(engine->next_tick_ns, next_ns);
        }
    }
}

/* Each part sets the alarm again if it still waits for something. */
static void attend(struct tracee *tracee, int64_t now)
{
    tracee_clear_alarm(tracee);
    repair_attend(tracee, now);
    budget_attend(tracee, now);
    pursue_stop(tracee);
}

static void run_alarms(struct engine *engine, int64_t now)
{
    engine->next_alarm_ns = NEVER;
    for (struct tracee *tracee = LIST_FIRST(&engine->alarmed), *next; tracee; tracee = next) {
        next = LIST_NEXT(tracee, alarmed);
        if (tracee->alarm_ns <= now)
            attend(tracee, now);
        else
            engine->next_alarm_ns = MIN(engine->next_alarm_ns, tracee->alarm_ns);
    }
}

static void serve(void *engine, struct stop *stop)
{
    serve_stop(engine, stop);
}

void engine_serve(struct engine *engine, int64_t deadline_ns)
{
    int64_t now = now_ns();
    if (now >= engine->next_tick_ns || engine->tick_requested)
        run_ticks(engine, now);
    if (now >= engine->next_alarm_ns)
        run_alarms(engine, now);
    int64_t orphans_ns = adopt_orphans(engine, now), holds_ns = advance_holds(engine, now);
    deadline_ns = MIN(MIN(deadline_ns, MIN(orphans_ns, holds_ns)),
                      MIN(engine->next_tick_ns, engine->next_alarm_ns));
    if (serve_crowds(engine))
        return;
    waiter_serve(&engine->waiter, hash_get_n_entries(engine->tracees), deadline_ns,
                 &(struct stop_server){serve, engine});
}

size_t engine_drain(struct engine *engine)
{
    return waiter_drain(&engine->waiter, hash_get_n_entries(engine->tracees),
                        &(struct stop_server){serve, engine});
}

void engine_flush(struct engine *engine)
{
    struct traced_process *process;
    LIST_FOREACH (process, &engine->all_processes, all) {
        if (!process->counted)
            continue;
        process_refresh_name(process);
        struct thread *thread;
        LIST_FOREACH (thread, &process->process.threads, siblings) {
            budget_settle(tracee_of(thread));
            report_call_in_flight(tracee_of(thread));
            usage_account_thread(tracee_of(thread));
        }
        usage_report(process);
    }
    NOTIFY(engine, flush);
}

void engine_warn(struct engine *engine, const char *text)
{
    emit(&engine->context.sink, &(struct event){.kind = EVENT_WARNING, .text = text});
}

void emit_caveat(const struct trace_context *context, const struct process *process,
                 const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    emit(&context->sink, &(struct event){.kind = EVENT_CAVEAT,
                                         .process = process ? &process->identity : NULL,
                                         .text = text});
}
