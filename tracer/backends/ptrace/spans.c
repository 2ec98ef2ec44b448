#include "tracer/backends/ptrace/spans.h"

#include "base/clock.h"
#include "tracer/backends/ptrace/budget.h"
#include "tracer/backends/ptrace/engine.h"

enum { MAX_ERRNO = 4095 };
#define LONGEST_NAME_LIFE_NS NS_PER_S

struct span span_of_unstopped_call(const struct call *call, bool returned)
{
    int64_t result = returned ? call->result : 0;
    bool failed = result < 0 && result >= -MAX_ERRNO;
    return (struct span){
        .kind = SPAN_SYSCALL,
        .operation = call->info->name,
        .start_ns = call->start_ns,
        .duration_ns = call->end_ns - call->start_ns,
        .cpu_ns = UNMEASURED,
        .bytes = (call->info->traits & TRAIT_RETURNS_BYTES) && !failed ? result : 0,
        .result = result,
        .error = failed ? (int)-result : 0,
        .partial = call->began_untraced || !returned,
        .unfinished = !returned,
    };
}

struct span span_of_call(const struct open_call *open, bool returned)
{
    struct span span = span_of_unstopped_call(&open->call, returned);
    span.duration_ns = open->duration_ns;
    span.cpu_ns = returned ? MIN(open->cpu_ns, open->duration_ns) : UNMEASURED;
    return span;
}

/* Anyone may rename a thread, unseen. It is mostly done early, so look less and less often. */
static void refresh_names(struct tracee *tracee, const struct call *call)
{
    if (call->end_ns - tracee->named_at_ns < tracee->name_lasts_ns &&
        call->info->id != SYSCALL_prctl)
        return;
    tracee->named_at_ns = call->end_ns;
    tracee->name_lasts_ns = MIN(4 * tracee->name_lasts_ns + NS_PER_MS, LONGEST_NAME_LIFE_NS);
    proc_read_name(tid_of(tracee), tracee->thread.identity.name);
    if (tid_of(tracee) == tracee->thread.process->identity.pid)
        process_refresh_name(process_of(tracee));
}

static void emit_span(struct tracee *tracee, const struct span *span)
{
    emit(&engine_of(tracee)->context.sink,
         &(struct event){.kind = EVENT_SPAN,
                         .process = &tracee->thread.process->identity,
                         .thread = &tracee->thread.identity,
                         .span = span});
}

void engine_deliver_span(struct thread *thread, const struct call *call, const struct span *span)
{
    if (!span->unfinished)
        refresh_names(tracee_of(thread), call);
    emit_span(tracee_of(thread), span);
}

void deliver_span(struct tracee *tracee, const struct open_call *open, struct span span)
{
    struct engine *engine = engine_of(tracee);
    if (!open->observed && !open->call.selected)
        return;
    if (!span.unfinished)
        refresh_names(tracee, &open->call);
    if (open->observed)
        NOTIFY(engine, call_finished, &tracee->thread, &open->call, &span);
    AUTO_FREE char *program = open->is_launch ? proc_link(tid_of(tracee), "exe") : NULL;
    AUTO_FREE char *arguments = program ? format_text("\"%s\", ...", program) : NULL;
    if (program) {
        span.target = program;
        span.arguments = arguments;
    }
    if (budget_sample_call(tracee, open, &span) && open->call.selected)
        emit_span(tracee, &span);
}

static int64_t elapsed_ns(const struct tracee *tracee)
{
    const struct open_call *open = &tracee->open;
    if (open->state == CALL_PRESUMED)
        return now_ns() - open->call.start_ns;
    int64_t since_ns = open->state == CALL_RUNNING ? tracee->watch.resumed_ns : open->call.end_ns;
    return open->duration_ns + now_ns() - since_ns;
}

void report_call_in_flight(struct tracee *tracee)
{
    const struct open_call *open = &tracee->open;
    if (!open->state || !open->call.selected)
        return;
    struct in_flight in_flight = {.operation = open->call.info->name,
                                  .elapsed_ns = elapsed_ns(tracee),
                                  .slept_before_ns = UNMEASURED};
    if (open->observed)
        NOTIFY(engine_of(tracee), call_in_flight, &tracee->thread, &open->call, &in_flight);
    emit(&engine_of(tracee)->context.sink,
         &(struct event){.kind = EVENT_IN_FLIGHT,
                         .process = &tracee->thread.process->identity,
                         .thread = &tracee->thread.identity,
                         .in_flight = &in_flight});
}

static void cut_off(struct tracee *tracee, struct open_call *open)
{
    deliver_span(tracee, open, span_of_call(open, false));
    open->observed = open->call.selected = false;
}

void cut_off_calls(struct tracee *tracee)
{
    if (tracee->open.state) {
        tracee->open.duration_ns = elapsed_ns(tracee);
        tracee->open.call.end_ns = now_ns();
        cut_off(tracee, &tracee->open);
    }
    ARRAY_FOREACH (open, &tracee->suspended)
        cut_off(tracee, open);
}
