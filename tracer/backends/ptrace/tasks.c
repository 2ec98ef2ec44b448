#include "tracer/backends/ptrace/tasks.h"

#include "tracer/backends/ptrace/spans.h"
#include "tracer/backends/ptrace/state.h"
#include "tracer/core/emit.h"
#include "tracer/core/hooks.h"
#include "tracer/os/memory.h"

#include <sys/ptrace.h>

struct process *traced_process_add(struct ptracer *ptracer, pid_t pid, pid_t ppid)
{
    struct traced_process *added = NEW(struct traced_process);
    process_link(&added->process, &ptracer->trace, pid, ppid);
    return &added->process;
}

struct tracee *tracee_add(struct process *process, pid_t tid, bool newborn)
{
    struct tracee *tracee = tracee_new(process, tid, newborn);
    tracee->thread.calls.end_call = end_abandoned_call;
    return tracee;
}

void tracee_remove(struct tracee *tracee)
{
    struct thread *thread = &tracee->thread;
    struct process *process = thread->process;
    bool last = process->thread_count == 1, counted = process->counted;
    if (last && counted)
        process_refresh_name(process);
    if (last)
        process_end(process);
    else
        thread_end(thread);
    if (last && counted)
        emit_process_event(process, (struct event){.kind = EVENT_PROCESS_ENDED});

    while (thread->calls.top)
        free(stopped_call_of(call_stack_pop(&thread->calls)));
    safe_interrupt_end(&tracee->interrupt, process->trace->policy);
    stopwatch_release(&ptracer_of(process)->clocks, &tracee->watch);
    forget_address_spaces();
    tracee_free(tracee);
    if (!last)
        return;
    if (traced(process)->hold != HOLD_NONE)
        LIST_REMOVE(traced(process), holding);
    process_unlink(process);
    free(traced(process)->fallback_reason);
    free(traced(process));
}

void traced_process_remove(struct process *process)
{
    for (size_t left = process->thread_count; left > 0; left--)
        tracee_remove(tracee_of(LIST_FIRST(&process->threads)));
}

unsigned long ptrace_options(const struct trace_options *options, bool filtered)
{
    /* Without TRACESYSGOOD from the very start, our death would leave a SIGTRAP behind. */
    unsigned long flags =
        PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT;
    if (options->follow || options->in_process || filtered)
        flags |= PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK;
    /* With no tracer, the filter's calls would fail with ENOSYS. */
    if (filtered)
        flags |= PTRACE_O_TRACESECCOMP | PTRACE_O_EXITKILL;
    return flags;
}
