#include "tracer/backends/ptrace/backend.h"

#include "tracer/backends/ptrace/spans.h"
#include "tracer/core/emit.h"
#include "tracer/core/hooks.h"
#include "tracer/policy/budget.h"

void ptrace_announce_method(struct process *process)
{
    struct method method = clocks_describe(&ptracer_of(process)->clocks, traced(process)->clock);
    method.fallback_reason = traced(process)->fallback_reason;
    emit_process_event(process, (struct event){.kind = EVENT_METHOD, .method = &method});
}

void ptrace_explain_fallback(struct process *process, const char *reason)
{
    free(traced(process)->fallback_reason);
    traced(process)->fallback_reason = copy_text(reason);
    if (process->counted)
        ptrace_announce_method(process);
}

void ptrace_mention_late_start(struct thread *thread)
{
    if (!traced(thread->process)->mentioned_late_start && thread->process->counted)
        emit_caveat(thread->process->trace, thread->process,
                    "tracing of thread %d started late, so as not to disturb the call that it was "
                    "in; calls just after that may be missing",
                    thread->identity.tid);
    traced(thread->process)->mentioned_late_start = true;
}

bool ptrace_is_timing_call(const struct thread *thread)
{
    const struct open_call *open = call_stack_current(&thread->calls);
    return open && open->call.selected;
}

static void *open_ptracer(struct trace *trace, UNUSED char **error)
{
    struct ptracer *ptracer = CONTAINER_OF(trace, struct ptracer, trace);
    trace->policy = &ptracer->policy;
    clocks_init(&ptracer->clocks);
    return ptracer;
}

static void close_ptracer(void *self)
{
    struct ptracer *ptracer = self;
    free(ptracer->early_stops.items);
    free(ptracer->previously_attached.items);
}

static void process_started(void *self, struct process *process, UNUSED const struct origin *origin)
{
    const struct ptracer *ptracer = self;
    if (!process->counted)
        return;
    policy_review_process(process);
    traced(process)->clock = CLOCK_KIND_COUNT - 1;
    while (!ptracer->clocks.available[traced(process)->clock])
        traced(process)->clock--;
    ptrace_announce_method(process);
}

static void thread_started(UNUSED void *self, struct thread *thread, const struct origin *origin)
{
    policy_start_thread(thread, origin->kind == ORIGIN_ATTACHED);
}

static void image_replaced(UNUSED void *self, struct thread *thread)
{
    policy_start_thread(thread, false);
}

static void thread_ended(void *self, struct thread *thread)
{
    struct ptracer *ptracer = self;
    if (tracee_of(thread)->starts_late && tracee_of(thread)->interrupt.ran)
        ptrace_mention_late_start(thread);
    policy_end_thread(thread);
    cut_off_calls(tracee_of(thread));
    stopwatch_release(&ptracer->clocks, &tracee_of(thread)->watch);
}

static void flush(void *self)
{
    struct ptracer *ptracer = self;
    struct process *process;
    struct thread *thread;
    LIST_FOREACH (process, &ptracer->trace.processes, link) {
        if (!process->counted)
            continue;
        LIST_FOREACH (thread, &process->threads, siblings) {
            budget_flush(thread);
            report_call_in_flight(tracee_of(thread));
        }
    }
}

const struct backend ptrace_backend = {
    .tasks = {.open = open_ptracer,
              .close = close_ptracer,
              .process_started = process_started,
              .thread_started = thread_started,
              .image_replaced = image_replaced,
              .thread_ended = thread_ended,
              .flush = flush},
};
