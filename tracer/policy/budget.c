#include "tracer/policy/budget.h"

#include "base/clock.h"
#include "tracer/policy/estimate.h"

/* Credit is saved up over this long at most, which bounds a burst of stops. */
#define SAVING_NS (400 * NS_PER_MS)
#define WINDOW_COST_NS (3 * NS_PER_MS)
#define LONGEST_GAP_NS (2 * NS_PER_S)
/* Stops also cost a thread its caches, which no clock charges to them. */
#define HIDDEN_COST_FACTOR 1.2

struct budget {
    double credit_ns;
    int64_t earned_until_ns;
    int64_t spent_until_ns; /* of the thread's tracing time */
    int64_t cpu_ns;         /* since its last call finished */
    struct call_sample *sample;
    size_t calls_seen;

    bool is_spent;
    int64_t next_window_ns;
    int64_t unseen_since_ns; /* 0 while every call is seen */
    struct counters counters;
};

bool budget_is_spent(const struct thread *thread)
{
    return thread->policy->budget && thread->policy->budget->is_spent;
}

static double share_of(const struct thread *thread)
{
    return thread->process->trace->options->budget;
}

static double most_credit_ns(const struct thread *thread)
{
    return MAX(share_of(thread) * SAVING_NS, 2.0 * WINDOW_COST_NS);
}

static void update_credit(struct thread *thread, int64_t now)
{
    struct budget *budget = thread->policy->budget;
    double earned_ns = share_of(thread) * (double)(now - budget->earned_until_ns);
    double spent_ns = HIDDEN_COST_FACTOR * (double)(thread->tracing_ns - budget->spent_until_ns);
    budget->credit_ns = MIN(budget->credit_ns + earned_ns - spent_ns, most_credit_ns(thread));
    budget->earned_until_ns = now;
    budget->spent_until_ns = thread->tracing_ns;
}

void budget_flush(struct thread *thread)
{
    struct budget *budget = thread->policy->budget;
    if (!budget || !budget->unseen_since_ns)
        return;
    struct counters counters = read_counters(thread->identity.tid);
    emit_estimate(budget->sample, &budget->counters, &counters, budget->unseen_since_ns, thread);
    budget->counters = counters;
    budget->unseen_since_ns = now_ns();
}

static void open_window(struct thread *thread)
{
    budget_flush(thread);
    thread->policy->budget->unseen_since_ns = 0;
    if (--thread->process->sampled_threads == 0)
        thread->process->unbroken_since_ns = now_ns();
}

static void close_window(struct thread *thread, int64_t now)
{
    struct budget *budget = thread->policy->budget;
    /* At random, so that windows do not keep step with anything that the program does. */
    double wanted_ns = (0.5 + drand48()) * WINDOW_COST_NS - budget->credit_ns;
    budget->next_window_ns = now + (int64_t)MIN(wanted_ns / share_of(thread), LONGEST_GAP_NS);
    budget->is_spent = true;
    budget->unseen_since_ns = now;
    budget->counters = read_counters(thread->identity.tid);
    thread_set_timer(thread, budget->next_window_ns);
    thread->process->sampled_threads++;
    thread->process->unbroken_since_ns = NEVER;
}

void budget_charge(struct thread *thread, int64_t end_ns, int64_t cpu_ns)
{
    if (share_of(thread) == 0)
        return;
    if (!thread->policy->budget) {
        thread->policy->budget = NEW(struct budget);
        *thread->policy->budget = (struct budget){.credit_ns = most_credit_ns(thread),
                                                  .earned_until_ns = end_ns,
                                                  .spent_until_ns = thread->tracing_ns,
                                                  .sample = call_sample_new()};
    }
    struct budget *budget = thread->policy->budget;
    update_credit(thread, end_ns);
    if (budget->unseen_since_ns) {
        if (!budget->is_spent)
            open_window(thread);
        return;
    }
    budget->cpu_ns += cpu_ns;
    /* A program's first calls are like none that follow, and must be out of the sample. */
    if (budget->credit_ns < 0 && budget->calls_seen >= 3 * SAMPLE_SIZE / 2 &&
        call_stack_state(&thread->calls) == CALL_RUNNING)
        close_window(thread, end_ns);
}

bool budget_sample_call(struct thread *thread, const struct open_call *open,
                        const struct span *span)
{
    struct budget *budget = thread->policy ? thread->policy->budget : NULL;
    if (!budget)
        return true;
    if (!span->partial)
        call_sample_add(budget->sample, open, span, budget->cpu_ns);
    budget->cpu_ns = 0;
    budget->calls_seen++;
    /* A call that a window opened on is part of the estimate, unless the thread stayed in it. */
    return !open->call.began_untraced || !budget->next_window_ns ||
           span->duration_ns > WINDOW_COST_NS;
}

void budget_timer_expired(struct thread *thread, int64_t now)
{
    struct budget *budget = thread->policy->budget;
    if (!budget_is_spent(thread))
        return;
    if (now >= budget->next_window_ns)
        budget->is_spent = false;
    else
        thread_set_timer(thread, budget->next_window_ns);
}

void budget_end(struct thread *thread)
{
    if (!thread->policy->budget)
        return;
    if (thread->policy->budget->unseen_since_ns)
        open_window(thread);
    call_sample_free(thread->policy->budget->sample);
    free(thread->policy->budget);
}
