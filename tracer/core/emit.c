#include "tracer/core/emit.h"

#include "base/clock.h"
#include "tracer/os/proc.h"

#include <stdarg.h>
#include <stdio.h>

enum { MAX_ERRNO = 4095 };
#define LONGEST_NAME_LIFE_NS NS_PER_S

void emit_process_event(const struct process *process, struct event event)
{
    event.process = &process->identity;
    emit(&process->trace->sink, &event);
}

void emit_thread_event(const struct thread *thread, struct event event)
{
    event.thread = &thread->identity;
    emit_process_event(thread->process, event);
}

void emit_caveat(const struct trace *trace, const struct process *process, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    emit(&trace->sink, &(struct event){.kind = EVENT_CAVEAT,
                                       .process = process ? &process->identity : NULL,
                                       .text = text});
}

void emit_warning(const struct trace *trace, const char *text)
{
    emit(&trace->sink, &(struct event){.kind = EVENT_WARNING, .text = text});
}

struct span span_of_call(const struct open_call *open, bool returned)
{
    const struct call *call = &open->call;
    int64_t result = returned ? call->result : 0;
    bool failed = result < 0 && result >= -MAX_ERRNO;
    return (struct span){
        .kind = SPAN_SYSCALL,
        .operation = call->info->name,
        .start_ns = call->start_ns,
        .duration_ns = open->duration_ns,
        .cpu_ns = returned ? MIN(open->cpu_ns, open->duration_ns) : UNMEASURED,
        .bytes = (call->info->traits & TRAIT_RETURNS_BYTES) && !failed ? result : 0,
        .result = result,
        .error = failed ? (int)-result : 0,
        .partial = call->began_untraced || !returned,
        .unfinished = !returned,
    };
}

void emit_span(const struct thread *thread, const struct span *span)
{
    emit_thread_event(thread, (struct event){.kind = EVENT_SPAN, .span = span});
}

void process_refresh_name(struct process *process)
{
    if (proc_name_process(&process->identity) && process->counted)
        emit_process_event(process, (struct event){.kind = EVENT_PROCESS_NAMED});
}

/* Anyone may rename a thread, unseen. It is mostly done early, so look less and less often. */
void thread_refresh_name(struct thread *thread, const struct call *call)
{
    if (call->end_ns - thread->named_at_ns < thread->name_lasts_ns &&
        call->info->id != SYSCALL_prctl)
        return;
    thread->named_at_ns = call->end_ns;
    thread->name_lasts_ns = MIN(4 * thread->name_lasts_ns + NS_PER_MS, LONGEST_NAME_LIFE_NS);
    proc_read_name(thread->identity.tid, thread->identity.name);
    if (thread->id == thread->process->id)
        process_refresh_name(thread->process);
}
