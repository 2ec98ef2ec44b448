#include "tracer/backends/ptrace/loop.h"

#include "base/clock.h"
#include "tracer/backends/ptrace/hold.h"
#include "tracer/backends/ptrace/interrupt.h"
#include "tracer/backends/ptrace/restart.h"
#include "tracer/backends/ptrace/state.h"
#include "tracer/backends/ptrace/stops.h"
#include "tracer/core/hooks.h"

/* Each part sets the timer again if it still waits for something. */
static void on_timer(struct thread *thread, int64_t now)
{
    restart_timer_expired(tracee_of(thread), now);
    policy_timer_expired(thread, now);
    seek_stop(tracee_of(thread));
}

size_t loop_serve_tids(struct ptracer *ptracer, const pid_t *tids, size_t count)
{
    size_t served = 0;
    struct stop stop;
    for (size_t i = 0; i < count; i++) {
        if (peek_stop(&ptracer->waiter, tids[i], &stop)) {
            serve_stop(ptracer, &stop);
            served++;
        }
    }
    return served;
}

static size_t sweep(void *context)
{
    struct ptracer *ptracer = context;
    pid_list tids = {0};
    struct process *process;
    struct thread *thread;
    LIST_FOREACH (process, &ptracer->trace.processes, link) {
        LIST_FOREACH (thread, &process->threads, siblings) {
            if (is_running(tracee_of(thread)))
                ARRAY_PUSH(&tids, thread->identity.tid);
        }
    }
    size_t served = loop_serve_tids(ptracer, tids.items, tids.count);
    free(tids.items);
    return served;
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
    waiter_serve(&ptracer->waiter, hash_get_n_entries(trace->threads_by_id), deadline_ns,
                 &(struct stop_server){serve, sweep, ptracer});
}

size_t loop_drain(struct ptracer *ptracer)
{
    return waiter_drain(&ptracer->waiter, hash_get_n_entries(ptracer->trace.threads_by_id),
                        &(struct stop_server){serve, sweep, ptracer});
}

void loop_until_holds_end(struct ptracer *ptracer, int64_t timeout_ns)
{
    int64_t deadline_ns = now_ns() + timeout_ns;
    while (!LIST_EMPTY(&ptracer->holding) && now_ns() < deadline_ns)
        loop_once(ptracer, deadline_ns);
}
