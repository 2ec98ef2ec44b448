#include "tracer/policy/observer_stops.h"

#include "base/clock.h"
#include "tracer/core/emit.h"
#include "tracer/core/hooks.h"

enum { NEEDLESS_CALLS_ALLOWED = 2000, TIME_PER_TIME_IN_PROC = 50 };
#define SHORTEST_INTERVAL_NS (5 * NS_PER_MS)

static void set_need(struct thread *thread, int need)
{
    struct policy *policy = thread->process->trace->policy;
    policy->spared_threads -= observer_stops_are_off(thread);
    thread->policy->observer_stops.need = need;
    policy->spared_threads += observer_stops_are_off(thread);
}

void observer_stops_reset(struct thread *thread)
{
    set_need(thread, NEED_UNKNOWN);
    thread->policy->observer_stops.needless_calls = 0;
}

static bool shows_need(struct thread *thread, const struct call *call)
{
    bool needed = false;
    HOOK_FOREACH(each, thread->process->trace->observers, needs_thread)
    needed |= each->hooks->needs_thread(each->self, thread, call);
    return needed;
}

void observer_stops_call_entered(struct thread *thread, const struct call *call)
{
    const struct trace *trace = thread->process->trace;
    struct observer_stops *stops = &thread->policy->observer_stops;
    if (trace->options->calls || !trace->wants_calls || stops->need == NEED_SHOWN)
        return;
    if (shows_need(thread, call)) {
        set_need(thread, NEED_SHOWN);
    } else if (stops->need == NEED_UNKNOWN && ++stops->needless_calls == NEEDLESS_CALLS_ALLOWED) {
        set_need(thread, NEED_DOUBTED);
        thread_set_timer(thread, 0);
    }
}

void observer_stops_timer_expired(struct thread *thread)
{
    if (!observer_stops_are_off(thread))
        return;
    const struct trace *trace = thread->process->trace;
    int64_t start_ns = now_ns();
    struct call call;
    if (call_from_proc(thread->identity.tid, thread->policy->abi, &call) &&
        shows_need(thread, &call)) {
        set_need(thread, NEED_SHOWN);
        emit_caveat(trace, thread->process,
                    "the first wake-ups of thread %d may be missing: it was let run free after "
                    "%d calls with no timed wait",
                    thread->identity.tid, NEEDLESS_CALLS_ALLOWED);
        return;
    }
    int64_t round_ns = (now_ns() - start_ns) * (int64_t)trace->policy->spared_threads;
    thread_set_timer(thread,
                     start_ns + MAX(SHORTEST_INTERVAL_NS, TIME_PER_TIME_IN_PROC * round_ns));
}
