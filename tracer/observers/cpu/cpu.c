/* --cpu: samples the stacks of threads that use CPU time, by perf events or else by stops. */
#include "base/clock.h"
#include "tracer/observers/cpu/by_perf.h"
#include "tracer/observers/cpu/by_stop.h"

/* In periods: how much CPU time a thread may have that no sample stands for, before the sampler
 * tries more often, and before it is reported as not sampled. */
enum { ARREARS_TO_HURRY = 3, ARREARS_TO_REPORT = 8 };
enum { HURRIED_TICKS_PER_PERIOD = 4 };

#define IDLE_TICK (20 * NS_PER_MS)
/* Timer slack and a wake-up. */
#define PUNCTUAL (150 * NS_PER_US)

static struct subject *subject_of(const struct thread *thread)
{
    return thread->observed[OBSERVER_CPU];
}

static void look_at(struct sampler *sampler, struct subject *subject, int64_t now)
{
    bool moved = roster_read(&sampler->roster, &subject->meter, now);
    bool active = moved || (!has_feed(subject) && is_runnable(&subject->presence));
    if (has_feed(subject))
        by_perf_drain(sampler, subject);
    if (active && !has_feed(subject))
        by_perf_start(sampler, subject);
    if (active && !has_feed(subject))
        by_stop_look(sampler, subject, now - sampler->next_tick < PUNCTUAL);
    if (!active && roster_rest(&sampler->roster, &subject->meter, now))
        by_perf_stop(sampler, subject);
}

/* A thread that is mostly stopped or waiting for a CPU is hard to catch on one. */
static bool needs_hurry(const struct sampler *sampler, const struct subject *subject, int64_t now)
{
    return !has_feed(subject) && subject->request == REQUEST_NONE &&
           arrears(subject) > ARREARS_TO_HURRY * sampler->period &&
           now - subject->meter.moved_at < sampler->period;
}

/* So as not to keep step with anything that the target does. */
static int64_t uneven(struct sampler *sampler, int64_t interval)
{
    return interval * 3 / 4 + nrand48(sampler->random_state) % (interval / 2);
}

static int64_t tick(void *self, int64_t now)
{
    struct sampler *sampler = self;
    struct roster *roster = &sampler->roster;
    if (now < sampler->next_tick)
        return sampler->next_tick;
    bool full = now >= sampler->next_full_tick;
    if (full) {
        roster_search(roster, now, sampler->period / 4);
        int64_t interval = roster->busy_count ? sampler->period : MAX(sampler->period, IDLE_TICK);
        sampler->next_full_tick = now + uneven(sampler, interval);
    }

    bool hurry = false;
    for (size_t left = MIN(roster->busy_count, ROSTER_ROUND); left > 0; left--) {
        struct subject *subject = CONTAINER_OF(roster_next_busy(roster), struct subject, meter);
        bool behind = needs_hurry(sampler, subject, now);
        if (full || behind)
            look_at(sampler, subject, now);
        hurry |= behind;
    }
    int64_t soon = now + uneven(sampler, sampler->period / HURRIED_TICKS_PER_PERIOD);
    sampler->next_tick = MIN(hurry ? soon : NEVER, sampler->next_full_tick);
    return sampler->next_tick;
}

/* Accounts for all of the thread's time so far, less what the next samples may yet take. */
static void settle(struct sampler *sampler, struct subject *subject)
{
    if (subject->meter.busy)
        roster_read(&sampler->roster, &subject->meter, now_ns());
    if (has_feed(subject))
        by_perf_drain(sampler, subject);
    bool held_back = subject->request == REQUEST_SAFE_MOMENT;
    if (arrears(subject) > ARREARS_TO_REPORT * sampler->period)
        charge_unsampled(sampler, subject,
                         held_back ? "[not sampled: in large transfers]" : "[not sampled]");
}

static void thread_interrupted(void *self, struct thread *thread)
{
    by_stop_answer(self, subject_of(thread));
}

static void call_entered(UNUSED void *self, struct thread *thread, UNUSED const struct call *call)
{
    subject_of(thread)->guard.in_call = true;
}

static void call_returned(void *self, struct thread *thread, const struct call *call,
                          UNUSED struct span *span)
{
    struct sampler *sampler = self;
    struct subject *subject = subject_of(thread);
    if (has_feed(subject))
        return;
    by_stop_answer(sampler, subject);
    if (guard_call_returned(&subject->guard, &sampler->grace_pool, call) &&
        !sampler->told_of_watching) {
        sampler->told_of_watching = true;
        emit_caveat(sampler->context, thread->process,
                    "--cpu stopped threads on every call while they made large transfers, which a "
                    "sample could have cut short");
    }
}

static void process_started(void *self, struct process *process, UNUSED const struct origin *origin)
{
    struct sampler *sampler = self;
    if (sampler->perf_access == PERF_REFUSED && !sampler->told_of_stops)
        emit_caveat(sampler->context, NULL,
                    "perf events are refused, so --cpu samples by stops: the last microseconds "
                    "before a syscall count as that call's");
    sampler->told_of_stops = true;
    struct sampled_process *sampled = process->observed[OBSERVER_CPU] = NEW(struct sampled_process);
    roster_add_process(&sampler->roster, &sampled->entry, process->identity.pid);
}

static void process_ended(void *self, struct process *process)
{
    struct sampler *sampler = self;
    struct sampled_process *sampled = process->observed[OBSERVER_CPU];
    roster_remove_process(&sampler->roster, &sampled->entry);
    space_clear(&sampled->space);
    free(sampled);
}

/* For a thread that is stopped before its first instruction. */
static void begin_life(struct sampler *sampler, struct subject *subject)
{
    subject->young = true;
    guard_init(&subject->guard, subject->thread, false);
    if (subject->meter.busy)
        by_perf_start(sampler, subject);
}

static void thread_started(void *self, struct thread *thread, const struct origin *origin)
{
    struct sampler *sampler = self;
    struct sampled_process *process = thread->process->observed[OBSERVER_CPU];
    struct subject *subject = thread->observed[OBSERVER_CPU] = NEW(struct subject);
    if (sampler->roster.busy_count == 0) {
        sampler->next_tick = now_ns() + nrand48(sampler->random_state) % sampler->period;
        sampler->next_full_tick = sampler->next_tick;
        engine_tick(sampler->context->engine);
    }
    LIST_INSERT_HEAD(&sampler->subjects, subject, others);
    roster_add_thread(&sampler->roster, &process->entry, &subject->meter, thread->identity.tid);
    subject->thread = thread;
    subject->space = &process->space;
    subject->charged_ns = subject->meter.usage.cpu_ns;
    if (origin->kind == ORIGIN_ATTACHED)
        guard_init(&subject->guard, thread, true);
    else
        begin_life(sampler, subject);
}

static void image_replaced(void *self, struct thread *thread)
{
    struct sampler *sampler = self;
    struct subject *subject = subject_of(thread);
    by_perf_stop(sampler, subject);
    space_clear(subject->space);
    roster_renumber(&sampler->roster, &subject->meter, thread->identity.tid);
    begin_life(sampler, subject);
}

static void thread_ended(void *self, struct thread *thread)
{
    struct sampler *sampler = self;
    struct subject *subject = subject_of(thread);
    settle(sampler, subject);
    if (!has_feed(subject))
        by_stop_bequeath(sampler, subject);
    by_perf_stop(sampler, subject);
    roster_remove_thread(&sampler->roster, &subject->meter);
    LIST_REMOVE(subject, others);
    free(subject);
}

static void flush(void *self)
{
    struct sampler *sampler = self;
    struct subject *subject;
    LIST_FOREACH (subject, &sampler->subjects, others)
        settle(sampler, subject);
}

static void *open_sampler(const struct trace_context *context, UNUSED char **error)
{
    if (context->options->cpu_hz == 0)
        return NULL;
    struct sampler *sampler = NEW(struct sampler);
    sampler->context = context;
    sampler->unwinder = unwinder_new();
    sampler->period = NS_PER_S / context->options->cpu_hz;
    sampler->random_state[1] = (unsigned short)now_ns();
    sampler->perf_access = by_perf_probe();
    roster_init(&sampler->roster);
    return sampler;
}

static void close_sampler(void *self)
{
    struct sampler *sampler = self;
    unwinder_free(sampler->unwinder);
    free(sampler);
}

const struct observer cpu_observer = {
    .open = open_sampler,
    .close = close_sampler,
    .process_started = process_started,
    .thread_started = thread_started,
    .image_replaced = image_replaced,
    .thread_ended = thread_ended,
    .process_ended = process_ended,
    .call_entered = call_entered,
    .call_returned = call_returned,
    .thread_interrupted = thread_interrupted,
    .tick = tick,
    .flush = flush,
};
