#include "tracer/backends/ptrace/spans.h"

#include "base/clock.h"
#include "tracer/core/emit.h"
#include "tracer/core/hooks.h"
#include "tracer/policy/budget.h"

void deliver_span(struct thread *thread, const struct stopped_call *stopped, struct span span)
{
    const struct call *call = &stopped->open.call;
    if (!stopped->observed && !call->selected)
        return;
    if (!span.unfinished)
        thread_refresh_name(thread, call);
    if (stopped->observed)
        NOTIFY(thread->process->trace->observers, call_finished, thread, call, &span);
    AUTO_FREE char *program = stopped->is_launch ? proc_link(thread->identity.tid, "exe") : NULL;
    AUTO_FREE char *arguments = program ? format_text("\"%s\", ...", program) : NULL;
    if (program) {
        span.target = program;
        span.arguments = arguments;
    }
    if (budget_sample_call(thread, &stopped->open, &span) && call->selected)
        emit_span(thread, &span);
}

void end_abandoned_call(struct call_stack *stack, struct open_call *open, bool returned)
{
    AUTO_FREE struct stopped_call *stopped = stopped_call_of(open);
    deliver_span(CONTAINER_OF(stack, struct thread, calls), stopped, span_of_call(open, returned));
}

static int64_t elapsed_ns(const struct tracee *tracee, const struct open_call *open)
{
    int64_t since_ns = open->state == CALL_RUNNING ? tracee->watch.resumed_ns : open->call.end_ns;
    return open->duration_ns + now_ns() - since_ns;
}

void report_call_in_flight(struct tracee *tracee)
{
    struct thread *thread = &tracee->thread;
    const struct stopped_call *stopped = current_call(tracee);
    if (!stopped || !stopped->open.call.selected)
        return;
    const struct call *call = &stopped->open.call;
    struct in_flight in_flight = {.operation = call->info->name,
                                  .elapsed_ns = elapsed_ns(tracee, &stopped->open),
                                  .slept_before_ns = UNMEASURED};
    if (stopped->observed)
        NOTIFY(thread->process->trace->observers, call_in_flight, thread, call, &in_flight);
    emit_thread_event(thread, (struct event){.kind = EVENT_IN_FLIGHT, .in_flight = &in_flight});
}

void cut_off_calls(struct tracee *tracee)
{
    for (struct open_call *open = tracee->thread.calls.top; open; open = open->outer) {
        if (open->state != CALL_SUSPENDED) {
            open->duration_ns = elapsed_ns(tracee, open);
            open->call.end_ns = now_ns();
        }
        deliver_span(&tracee->thread, stopped_call_of(open), span_of_call(open, false));
        stopped_call_of(open)->observed = open->call.selected = false;
    }
}
