#include "tracer/policy/policy.h"

#include "base/clock.h"
#include "tracer/os/proc.h"
#include "tracer/policy/budget.h"
#include "tracer/policy/interruption.h"
#include "tracer/policy/observer_stops.h"
#include "tracer/policy/sample_guard.h"

static bool needs_stops_to_see_calls(const struct thread *thread)
{
    const struct process *process = thread->process;
    return thread->policy && process->backend == BACKEND_PTRACE && process->trace->wants_calls &&
           !process_relies_on_filter(process) && !observer_stops_are_off(thread) &&
           !budget_is_spent(thread);
}

unsigned stop_reasons(const struct thread *thread)
{
    const struct trace *trace = thread->process->trace;
    const struct open_call *open = thread->calls.top;
    unsigned reasons = thread->stop_reasons | thread->process->stop_reasons;
    if (needs_stops_to_see_calls(thread))
        reasons |= STOP_TO_SEE_CALLS;
    if (open && (open->state != CALL_PRESUMED || open->outer))
        reasons |= STOP_TO_END_CALL;
    /* A command under the filter is never detached from, so its calls are still seen through. */
    if (trace->detaching && !trace->filtered)
        reasons &= STOP_TO_PREPARE_HOLD | TRAP_REASONS;
    return reasons;
}

bool should_interrupt(const struct thread *thread)
{
    unsigned reasons = thread->stop_reasons | thread->process->stop_reasons;
    if (reasons & TRAP_REASONS)
        return !interrupt_would_harm(thread);
    /* The exit stop of a call will do for a sample. */
    return (reasons & STOP_TO_SAMPLE) && call_stack_state(&thread->calls) != CALL_RUNNING;
}

void policy_review_process(struct process *process)
{
    const struct trace_options *options = process->trace->options;
    process->sees_every_call = process->backend == BACKEND_PTRACE && options->calls &&
                               options->budget == 0 && !process_relies_on_filter(process);
}

void policy_calls_lost(struct process *process)
{
    process->unbroken_since_ns = now_ns();
}

void policy_use_backend(struct process *process, enum backend_id backend)
{
    if (backend == process->backend)
        return;
    process->backend = backend;
    policy_calls_lost(process); /* some may be, in the change */
    policy_review_process(process);
    struct thread *thread;
    LIST_FOREACH (thread, &process->threads, siblings)
        thread_set_timer(thread, 0);
}

void policy_start_thread(struct thread *thread, bool running)
{
    if (!thread->policy)
        thread->policy = NEW(struct thread_policy);
    thread->policy->abi = NATIVE_ABI;
    observer_stops_reset(thread);
    sample_guard_start(thread, running);
}

void policy_end_thread(struct thread *thread)
{
    budget_end(thread);
    observer_stops_reset(thread);
    sample_guard_enable(thread, false);
    free(thread->policy);
    thread->policy = NULL;
}

void policy_thread_stopped(struct thread *thread, int64_t end_ns, int64_t cpu_ns)
{
    if (!thread->policy)
        return;
    budget_charge(thread, end_ns, cpu_ns);
    sample_guard_thread_stopped(thread);
}

void policy_call_entered(struct thread *thread, const struct call *call)
{
    if (!thread->policy)
        return;
    thread->policy->abi = call->abi;
    notice_socket_timeout(&thread->process->trace->policy->socket_timeouts, thread->identity.tid,
                          call);
    observer_stops_call_entered(thread, call);
}

void policy_call_returned(struct thread *thread, const struct call *call)
{
    if (thread->policy)
        sample_guard_call_returned(thread, call);
}

void policy_timer_expired(struct thread *thread, int64_t now)
{
    if (!thread->policy)
        return;
    budget_timer_expired(thread, now);
    observer_stops_timer_expired(thread);
}
