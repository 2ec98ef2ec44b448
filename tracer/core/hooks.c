#include "tracer/core/hooks.h"

#include "base/clock.h"
#include "tracer/core/emit.h"
#include "tracer/core/usage.h"
#include "tracer/os/proc.h"

#include <string.h>

#define NOTIFY_ALL(trace, hook, ...)                           \
    do {                                                       \
        NOTIFY((trace)->backends, tasks.hook, ##__VA_ARGS__);  \
        NOTIFY((trace)->observers, tasks.hook, ##__VA_ARGS__); \
    } while (0)

char *trace_open(struct trace *trace)
{
    char *error = NULL;
    trace->threads_by_id = lookup_by_id_new(NULL);
    trace->processes_by_id = lookup_by_id_new(NULL);
    trace->wants_calls = trace->options->calls != NULL;
    for (int id = 0; id < BACKEND_COUNT && !error; id++)
        trace->backends[id].self = trace->backends[id].hooks->tasks.open(trace, &error);
    for (int id = 0; id < OBSERVER_COUNT && !error; id++)
        trace->observers[id].self = trace->observers[id].hooks->tasks.open(trace, &error);
    HOOK_FOREACH(each, trace->observers, needs_call)
    {
        for (enum syscall_id id = SYSCALL_UNKNOWN + 1; id < SYSCALL_COUNT; id++) {
            if (each->hooks->needs_call(each->self, syscall_by_id(id)))
                trace->wants_calls = trace->needed_calls[id] = true;
        }
    }
    return error;
}

void trace_close(struct trace *trace)
{
    NOTIFY_ALL(trace, close);
    hash_free(trace->threads_by_id);
    hash_free(trace->processes_by_id);
}

static void tick(struct trace *trace, const struct task_hooks *hooks, void *self, int64_t now)
{
    int64_t next_ns = trace->detaching ? NEVER : hooks->tick(self, now);
    trace->next_tick_ns = MIN(trace->next_tick_ns, next_ns);
}

void trace_tick(struct trace *trace, int64_t now)
{
    if (now < trace->next_tick_ns && !trace->tick_requested)
        return;
    trace->tick_requested = false;
    trace->next_tick_ns = NEVER;
    HOOK_FOREACH(each, trace->backends, tasks.tick)
    tick(trace, &each->hooks->tasks, each->self, now);
    HOOK_FOREACH(each, trace->observers, tasks.tick)
    tick(trace, &each->hooks->tasks, each->self, now);
}

void trace_flush(struct trace *trace)
{
    struct process *process;
    struct thread *thread;
    emit(&trace->sink, &(struct event){.kind = EVENT_FLUSH});
    LIST_FOREACH (process, &trace->processes, link) {
        if (!process->counted)
            continue;
        process_refresh_name(process);
        LIST_FOREACH (thread, &process->threads, siblings)
            usage_account_thread(thread);
        usage_report(process);
    }
    trace_flush_hooks(trace);
}

void trace_flush_hooks(struct trace *trace)
{
    NOTIFY_ALL(trace, flush);
}

void thread_start(struct thread *thread, const struct origin *origin)
{
    struct thread_identity *identity = &thread->identity;
    if (!thread->process->counted)
        return;
    if (origin->creator)
        memcpy(identity->name, origin->creator->identity.name, sizeof identity->name);
    else
        proc_read_name(identity->tid, identity->name);
    thread->named_at_ns = now_ns();
    usage_start_thread(thread, origin);
    thread->process->trace->counted_threads++;
    NOTIFY_ALL(thread->process->trace, thread_started, thread, origin);
}

void thread_replace_image(struct thread *thread)
{
    if (thread->process->counted)
        NOTIFY_ALL(thread->process->trace, image_replaced, thread);
}

void thread_end(struct thread *thread)
{
    if (!thread->process->counted)
        return;
    NOTIFY_ALL(thread->process->trace, thread_ended, thread);
    usage_account_thread(thread);
    thread->process->trace->counted_threads--;
}

void process_start(struct process *process, const struct origin *origin, bool counted)
{
    struct trace *trace = process->trace;
    process->started = true;
    process->counted = counted;
    if (!counted) {
        NOTIFY(trace->backends, tasks.process_started, process, origin);
        return;
    }
    trace->counted_processes++;
    usage_start_process(process, origin);
    emit_process_event(process, (struct event){.kind = EVENT_PROCESS_NAMED});
    NOTIFY_ALL(trace, process_started, process, origin);
    struct thread *thread;
    LIST_FOREACH (thread, &process->threads, siblings)
        thread_start(thread, origin);
}

void process_end(struct process *process)
{
    struct trace *trace = process->trace;
    struct thread *thread;
    if (process->counted) {
        LIST_FOREACH (thread, &process->threads, siblings)
            thread_end(thread);
        usage_report(process);
        NOTIFY_ALL(trace, process_ended, process);
        trace->counted_processes--;
    } else if (process->started) {
        NOTIFY(trace->backends, tasks.process_ended, process);
    }
    process->started = process->counted = false;
}
