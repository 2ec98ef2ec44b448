/* --cpu: samples the stacks of threads that use CPU time, by perf events or else by stops. */
#include "base/clock.h"
#include "tracer/observers/cpu/by_perf.h"
#include "tracer/observers/cpu/by_stop.h"

/* In periods: how much CPU time a thread may have that no sample stands for, before the sampler
 * tries more often, and before it is reported as not sampled. */
enum { UNCHARGED_FOR_EXTRA_TICKS = 3, UNCHARGED_TO_REPORT = 8 };
enum { EXTRA_TICKS_PER_PERIOD = 4 };

#define IDLE_TICK (20 * NS_PER_MS)
/* How late a tick may be and still count as on time: the timer slack plus a wake-up. */
#define MAX_TICK_DELAY (150 * NS_PER_US)

static struct sampled_thread *sampled_thread_of(const struct thread *thread)
{
    return thread->observed[OBSERVER_CPU];
}

static void poll_thread(struct sampler *sampler, struct sampled_thread *sampled, int64_t now)
{
    bool ran = busy_threads_read(&sampler->busy_threads, &sampled->usage, now);
    bool active = ran || (!has_ring(sampled) && is_runnable(&sampled->oncpu));
    if (has_ring(sampled))
        by_perf_drain(sampler, sampled);
    if (active && !has_ring(sampled))
        by_perf_start(sampler, sampled);
    if (active && !has_ring(sampled))
        by_stop_request(sampler, sampled, now - sampler->next_tick < MAX_TICK_DELAY);
    if (!active && busy_threads_demote(&sampler->busy_threads, &sampled->usage, now))
        by_perf_stop(sampler, sampled);
}

/* A thread that is mostly stopped or waiting for a CPU is hard to catch on one. */
static bool needs_extra_ticks(const struct sampler *sampler, const struct sampled_thread *sampled,
                              int64_t now)
{
    return !has_ring(sampled) && sampled->request == SAMPLE_NONE &&
           uncharged_ns(sampled) > UNCHARGED_FOR_EXTRA_TICKS * sampler->period &&
           now - sampled->usage.last_ran_at < sampler->period;
}

/* Random intervals keep the samples from aliasing with periodic work in the target. */
static int64_t jittered(struct sampler *sampler, int64_t interval)
{
    return interval * 3 / 4 + nrand48(sampler->random_state) % (interval / 2);
}

static int64_t tick(void *self, int64_t now)
{
    struct sampler *sampler = self;
    struct busy_threads *set = &sampler->busy_threads;
    if (now < sampler->next_tick)
        return sampler->next_tick;
    bool full = now >= sampler->next_full_tick;
    if (full) {
        busy_threads_search(set, now, sampler->period / 4);
        int64_t interval = set->busy_count ? sampler->period : MAX(sampler->period, IDLE_TICK);
        sampler->next_full_tick = now + jittered(sampler, interval);
    }

    bool any_behind = false;
    for (size_t left = MIN(set->busy_count, THREADS_PER_TICK); left > 0; left--) {
        struct sampled_thread *sampled =
            CONTAINER_OF(busy_threads_next(set), struct sampled_thread, usage);
        bool behind = needs_extra_ticks(sampler, sampled, now);
        if (full || behind)
            poll_thread(sampler, sampled, now);
        any_behind |= behind;
    }
    int64_t soon = now + jittered(sampler, sampler->period / EXTRA_TICKS_PER_PERIOD);
    sampler->next_tick = MIN(any_behind ? soon : NEVER, sampler->next_full_tick);
    return sampler->next_tick;
}

/* Accounts for all of the thread's time so far, less what the next samples may yet take. */
static void charge_outstanding(struct sampler *sampler, struct sampled_thread *sampled)
{
    if (sampled->usage.busy)
        busy_threads_read(&sampler->busy_threads, &sampled->usage, now_ns());
    if (has_ring(sampled))
        by_perf_drain(sampler, sampled);
    bool held_back = sampled->request == SAMPLE_BIASED;
    if (uncharged_ns(sampled) > UNCHARGED_TO_REPORT * sampler->period)
        charge_unsampled(sampler, sampled,
                         held_back ? "[not sampled: in large transfers]" : "[not sampled]");
}

static void thread_sampled(void *self, struct thread *thread)
{
    by_stop_sample(self, sampled_thread_of(thread));
}

static void process_started(void *self, struct process *process, UNUSED const struct origin *origin)
{
    struct sampler *sampler = self;
    if (sampler->perf_access == PERF_REFUSED && !sampler->warned_of_stops)
        emit_caveat(sampler->trace, NULL,
                    "perf events are refused, so --cpu samples by stops: the last microseconds "
                    "before a syscall count as that call's");
    sampler->warned_of_stops = true;
    struct sampled_process *state = process->observed[OBSERVER_CPU] = NEW(struct sampled_process);
    busy_threads_add_process(&sampler->busy_threads, &state->usage, process->identity.pid);
}

static void process_ended(void *self, struct process *process)
{
    struct sampler *sampler = self;
    struct sampled_process *state = process->observed[OBSERVER_CPU];
    busy_threads_remove_process(&sampler->busy_threads, &state->usage);
    address_space_clear(&state->space);
    free(state);
}

/* For a thread that is stopped before its first instruction. */
static void start_new_thread(struct sampler *sampler, struct sampled_thread *sampled)
{
    sampled->is_new = true;
    if (sampled->usage.busy)
        by_perf_start(sampler, sampled);
}

static void thread_started(void *self, struct thread *thread, const struct origin *origin)
{
    struct sampler *sampler = self;
    struct sampled_process *process = thread->process->observed[OBSERVER_CPU];
    struct sampled_thread *sampled = thread->observed[OBSERVER_CPU] = NEW(struct sampled_thread);
    if (sampler->busy_threads.busy_count == 0) {
        sampler->next_tick = now_ns() + nrand48(sampler->random_state) % sampler->period;
        sampler->next_full_tick = sampler->next_tick;
        trace_request_tick(sampler->trace);
    }
    LIST_INSERT_HEAD(&sampler->threads, sampled, link);
    busy_threads_add_thread(&sampler->busy_threads, &process->usage, &sampled->usage,
                            thread->identity.tid);
    sampled->thread = thread;
    sampled->space = &process->space;
    sampled->charged_ns = sampled->usage.schedstat.cpu_ns;
    if (origin->kind != ORIGIN_ATTACHED)
        start_new_thread(sampler, sampled);
}

static void image_replaced(void *self, struct thread *thread)
{
    struct sampler *sampler = self;
    struct sampled_thread *sampled = sampled_thread_of(thread);
    by_perf_stop(sampler, sampled);
    address_space_clear(sampled->space);
    busy_threads_renumber(&sampler->busy_threads, &sampled->usage, thread->identity.tid);
    start_new_thread(sampler, sampled);
}

static void thread_ended(void *self, struct thread *thread)
{
    struct sampler *sampler = self;
    struct sampled_thread *sampled = sampled_thread_of(thread);
    charge_outstanding(sampler, sampled);
    if (!has_ring(sampled))
        by_stop_thread_ended(sampler, sampled);
    by_perf_stop(sampler, sampled);
    busy_threads_remove_thread(&sampler->busy_threads, &sampled->usage);
    LIST_REMOVE(sampled, link);
    free(sampled);
}

static void flush(void *self)
{
    struct sampler *sampler = self;
    struct sampled_thread *sampled;
    LIST_FOREACH (sampled, &sampler->threads, link)
        charge_outstanding(sampler, sampled);
}

static void *open_sampler(struct trace *trace, UNUSED char **error)
{
    if (trace->options->cpu_hz == 0)
        return NULL;
    struct sampler *sampler = NEW(struct sampler);
    sampler->trace = trace;
    sampler->unwinder = unwinder_new();
    sampler->period = NS_PER_S / trace->options->cpu_hz;
    sampler->random_state[1] = (unsigned short)now_ns();
    sampler->perf_access = by_perf_probe();
    busy_threads_init(&sampler->busy_threads);
    return sampler;
}

static void close_sampler(void *self)
{
    struct sampler *sampler = self;
    unwinder_free(sampler->unwinder);
    free(sampler);
}

const struct observer cpu_observer = {
    .tasks = {.open = open_sampler,
              .close = close_sampler,
              .process_started = process_started,
              .thread_started = thread_started,
              .image_replaced = image_replaced,
              .thread_ended = thread_ended,
              .process_ended = process_ended,
              .tick = tick,
              .flush = flush},
    .thread_sampled = thread_sampled,
};
