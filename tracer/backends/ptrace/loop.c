#include "tracer/backends/ptrace/loop.h"

#include "base/clock.h"
#include "tracer/backends/ptrace/hold.h"
#include "tracer/backends/ptrace/interrupt.h"
#include "tracer/backends/ptrace/restart.h"
#include "tracer/backends/ptrace/state.h"
#include "tracer/backends/ptrace/stops.h"
#include "tracer/core/hooks.h"

enum { MANY_THREADS = 64 };

/* Each part sets the timer again if it still waits for something. */
static void on_timer(struct thread *thread, int64_t now)
{
    restart_timer_expired(tracee_of(thread), now);
    policy_timer_expired(thread, now);
    seek_stop(tracee_of(thread));
}

/* waitid for any tracee walks them all, so holding a large process would take time in the square of
 * its size. This waits on each tid instead. Returns whether that found many stops. */
static bool serve_large_holds(struct ptracer *ptracer)
{
    pid_list due = {0};
    struct traced_process *owner;
    struct thread *thread;
    LIST_FOREACH (owner, &ptracer->holding, holding) {
        if (owner->hold < HOLD_PREPARING || owner->process.thread_count < MANY_THREADS)
            continue;
        LIST_FOREACH (thread, &owner->process.threads, siblings) {
            const struct tracee *tracee = tracee_of(thread);
            if (is_running(tracee) &&
                (interrupt_is_pending(tracee) || run_state(tracee) != RUN_TO_EXIT))
                ARRAY_PUSH(&due, tid_of(tracee));
        }
    }
    size_t served = 0;
    struct stop stop;
    ARRAY_FOREACH (tid, &due) {
        if (peek_stop(&ptracer->waiter, *tid, &stop)) {
            serve_stop(ptracer, &stop);
            served++;
        }
    }
    free(due.items);
    return served >= MANY_THREADS / 8;
}

static void serve(void *ptracer, struct stop *stop)
{
    serve_stop(ptracer, stop);
}

void loop_once(struct ptracer *ptracer, int64_t deadline_ns)
{
    struct trace *trace = &ptracer->trace;
    int64_t now = now_ns();
    trace_tick(trace, now);
    run_thread_timers(trace, now, on_timer);
    int64_t orphans_ns = serve_orphans(ptracer, now), holds_ns = advance_holds(ptracer, now);
    deadline_ns = MIN(MIN(deadline_ns, MIN(orphans_ns, holds_ns)),
                      MIN(trace->next_tick_ns, trace->next_timer_ns));
    if (!serve_large_holds(ptracer))
        waiter_serve(&ptracer->waiter, hash_get_n_entries(trace->threads_by_id), deadline_ns,
                     &(struct stop_server){serve, ptracer});
}

size_t loop_drain(struct ptracer *ptracer)
{
    return waiter_drain(&ptracer->waiter, hash_get_n_entries(ptracer->trace.threads_by_id),
                        &(struct stop_server){serve, ptracer});
}

void loop_until_holds_end(struct ptracer *ptracer, int64_t timeout_ns)
{
    int64_t deadline_ns = now_ns() + timeout_ns;
    while (!LIST_EMPTY(&ptracer->holding) && now_ns() < deadline_ns)
        loop_once(ptracer, deadline_ns);
}
