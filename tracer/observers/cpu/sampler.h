/* What the parts of --cpu share. A thread's CPU time is known exactly; samples say where it went.
 */
#pragma once

#include "tracer/observers/cpu/guard.h"
#include "tracer/observers/cpu/presence.h"
#include "tracer/observers/cpu/roster.h"
#include "tracer/observers/stacks/unwinder.h"
#include "tracer/os/perf_ring.h"

enum perf_access { PERF_REFUSED, PERF_USER_CODE, PERF_ALL_CODE };

struct sampler {
    const struct trace_context *context;
    struct unwinder *unwinder;
    struct roster roster;
    LIST_HEAD(, subject) subjects;
    int64_t period;
    int64_t next_tick;
    int64_t next_full_tick; /* the others are only for threads in arrears */
    unsigned short random_state[3];

    struct grace_pool grace_pool;
    int64_t estate_ns; /* CPU time of threads that ended before their first sample */
    bool told_of_stops;
    bool told_of_watching;

    enum perf_access perf_access;
    size_t feed_count;
    int64_t next_feed_attempt;
};

struct sampled_process {
    struct roster_process entry;
    struct space space;
};

/* A thread. */
struct subject {
    LIST_ENTRY(subject) others;
    struct thread *thread;
    struct space *space;
    struct meter meter;
    int64_t charged_ns; /* its CPU time up to this is in samples */
    bool young;         /* it started during the trace, and has had no sample yet */

    struct perf_ring feed;
    int64_t backlog_ns; /* uncharged time that the feed has missed */

    struct guard guard;
    struct presence presence;
    struct proc_schedstat at_last_stop;
    enum request request;
    int64_t cpu_ns_at_request;
};

/* CPU time that no sample stands for yet. */
static inline int64_t arrears(const struct subject *subject)
{
    return subject->meter.usage.cpu_ns - subject->charged_ns;
}

static inline void charge(const struct sampler *sampler, struct subject *subject,
                          const struct stack *stack, int64_t cpu_ns)
{
    subject->charged_ns += cpu_ns;
    subject->young = false;
    emit(&sampler->context->sink, &(struct event){.kind = EVENT_SAMPLE,
                                                  .process = &subject->thread->process->identity,
                                                  .thread = &subject->thread->identity,
                                                  .sample = &(struct sample){cpu_ns, stack}});
}

static inline void charge_unsampled(const struct sampler *sampler, struct subject *subject,
                                    const char *label)
{
    charge(sampler, subject, stack_of_label(sampler->unwinder, "[unknown]", label),
           arrears(subject));
    subject->backlog_ns = 0;
}
