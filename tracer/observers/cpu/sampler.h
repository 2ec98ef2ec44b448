/* What the parts of --cpu share. A thread's CPU time is known exactly; samples say where it went.
 */
#pragma once

#include "tracer/core/emit.h"
#include "tracer/core/hooks.h"
#include "tracer/observers/cpu/busy_threads.h"
#include "tracer/observers/cpu/oncpu_state.h"
#include "tracer/observers/stacks/unwinder.h"
#include "tracer/os/perf_ring.h"
#include "tracer/policy/sample_guard.h"

enum perf_access { PERF_REFUSED, PERF_USER_CODE, PERF_ALL_CODE };

struct sampler {
    struct trace *trace;
    struct unwinder *unwinder;
    struct busy_threads busy_threads;
    LIST_HEAD(, sampled_thread) threads;
    int64_t period;
    int64_t next_tick;
    int64_t next_full_tick; /* extra ticks are only for threads that are short of samples */
    unsigned short random_state[3];

    int64_t short_lived_ns; /* CPU time of threads that ended before their first sample */
    bool warned_of_stops;

    enum perf_access perf_access;
    size_t ring_count;
    int64_t next_ring_attempt;
};

struct sampled_process {
    struct process_usage usage;
    struct address_space space;
};

struct sampled_thread {
    LIST_ENTRY(sampled_thread) link;
    struct thread *thread;
    struct address_space *space;
    struct thread_usage usage;
    int64_t charged_ns; /* its CPU time up to this has been charged to samples */
    bool is_new;        /* it started during the trace, and has had no sample yet */

    struct perf_ring ring;
    int64_t backlog_ns; /* uncharged time that perf missed, to be added to later samples */

    struct oncpu_state oncpu;
    struct proc_schedstat at_last_stop;
    enum sample_request request;
    int64_t cpu_ns_at_request;
};

/* CPU time that no sample stands for yet. */
static inline int64_t uncharged_ns(const struct sampled_thread *sampled)
{
    return sampled->usage.schedstat.cpu_ns - sampled->charged_ns;
}

static inline void charge(struct sampled_thread *sampled, const struct stack *stack, int64_t cpu_ns)
{
    sampled->charged_ns += cpu_ns;
    sampled->is_new = false;
    emit_thread_event(sampled->thread, (struct event){.kind = EVENT_SAMPLE,
                                                      .sample = &(struct sample){cpu_ns, stack}});
}

static inline void charge_unsampled(const struct sampler *sampler, struct sampled_thread *sampled,
                                    const char *label)
{
    charge(sampled, stack_of_label(sampler->unwinder, "[unknown]", label), uncharged_ns(sampled));
    sampled->backlog_ns = 0;
}
