#include "tracer/backends/ptrace/detach.h"

#include "base/clock.h"
#include "tracer/backends/ptrace/hold.h"
#include "tracer/backends/ptrace/interrupt.h"
#include "tracer/backends/ptrace/loop.h"
#include "tracer/backends/ptrace/restart.h"
#include "tracer/backends/ptrace/state.h"
#include "tracer/backends/ptrace/tasks.h"
#include "tracer/core/hooks.h"

#define CLEANUP_HOLDS_NS (5 * NS_PER_S)
#define DETACH_HOLDS_NS (400 * NS_PER_MS)
#define NO_ANSWER_NS (200 * NS_PER_MS)
#define GRACE_NS (2 * NS_PER_MS)

static void let_backends_clean_up(struct ptracer *ptracer)
{
    for (int64_t deadline_ns = now_ns() + CLEANUP_HOLDS_NS; now_ns() < deadline_ns;) {
        struct process *process;
        LIST_FOREACH (process, &ptracer->trace.processes, link) {
            if (process->counted && !traced(process)->leaving) {
                traced(process)->leaving = true;
                NOTIFY(ptracer->trace.backends, process_leaving, process);
            }
        }
        if (LIST_EMPTY(&ptracer->holding))
            return;
        loop_once(ptracer, deadline_ns);
    }
}

void stop_counting(struct ptracer *ptracer, bool for_now)
{
    struct trace *trace = &ptracer->trace;
    /* A call that returned before the end belongs in the count. */
    loop_drain(ptracer);
    let_backends_clean_up(ptracer);
    trace_flush(trace);
    trace->detaching = true;
    ptracer->previously_attached.count = 0;
    struct process *process;
    struct proc_stat stat;
    LIST_FOREACH (process, &trace->processes, link) {
        const struct process_identity *identity = &process->identity;
        if (!process->counted)
            continue;
        if (for_now && proc_thread_stat(identity->pid, &stat))
            ARRAY_PUSH(
                &ptracer->previously_attached,
                (struct previously_attached){identity->pid, stat.start_ticks, identity->serial});
        process_end(process);
    }
    trace_flush_hooks(trace);
}

/* Losing its tracer at an entry stop makes a thread's call fail or fall short. Returns whether any
 * thread may yet reach one. With INTERRUPT, those that have not stopped by themselves are made to.
 */
static bool leave_entry_stops(struct ptracer *ptracer, bool interrupt)
{
    bool waiting = ptracer->early_stops.count;
    struct process *process;
    struct thread *thread;
    LIST_FOREACH (process, &ptracer->trace.processes, link) {
        LIST_FOREACH (thread, &process->threads, siblings) {
            bool unsafe = run_state(tracee_of(thread)) == RUN_TO_ENTRY;
            set_stop_reason(&thread->stop_reasons, STOP_TO_DETACH, interrupt && unsafe);
            seek_stop(tracee_of(thread));
            waiting |= unsafe || interrupt_is_pending(tracee_of(thread));
        }
    }
    return waiting;
}

/* An ignored signal that came after our last look would cause an EINTR that nobody repairs. To stop
 * the process and detach it from there rules that out, for each thread that can be stopped. */
static bool is_better_held(const struct process *process)
{
    bool better = traced(process)->last_ignored_ns;
    const struct thread *thread;
    LIST_FOREACH (thread, &process->threads, siblings)
        better = better || restart_guards_call(tracee_of(thread));
    return better;
}

void prepare_to_detach(struct ptracer *ptracer)
{
    struct process *process;
    LIST_FOREACH (process, &ptracer->trace.processes, link) {
        if (is_better_held(process))
            hold_process(process);
    }
    loop_until_holds_end(ptracer, DETACH_HOLDS_NS);

    /* A thread in D state or a vfork may not answer. Its interrupt lapses with our exit. */
    int64_t start_ns = now_ns();
    for (int64_t now = start_ns; now - start_ns < NO_ANSWER_NS; now = now_ns()) {
        if (leave_entry_stops(ptracer, now - start_ns > GRACE_NS))
            loop_once(ptracer, now + GRACE_NS);
        else if (!loop_drain(ptracer) || !leave_entry_stops(ptracer, false))
            break;
    }
}

void forget_tracees(struct ptracer *ptracer)
{
    while (!LIST_EMPTY(&ptracer->trace.processes))
        traced_process_remove(LIST_FIRST(&ptracer->trace.processes));
    ptracer->early_stops.count = 0;
}
