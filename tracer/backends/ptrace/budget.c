#include "tracer/backends/ptrace/budget.h"

#include "base/clock.h"
#include "tracer/backends/ptrace/engine.h"
#include "tracer/backends/ptrace/estimate.h"

/* Credit is saved up for this long at most, which is how long a burst may borrow from. */
#define SAVING_NS (400 * NS_PER_MS)
#define WINDOW_COST_NS (3 * NS_PER_MS)
#define LONGEST_REST_NS (2 * NS_PER_S)
/* Stops also cost a thread its caches, which no clock charges to them. */
#define HIDDEN_COST_FACTOR 1.2

struct budget {
    double credit_ns;
    int64_t earned_until_ns;
    int64_t spent_until_ns; /* of the thread's tracing time */
    int64_t cpu_ns;         /* since its last call finished */
    struct call_sample *sample;
    size_t calls_seen;

    bool runs_free;
    int64_t next_window_ns;
    int64_t unseen_since_ns; /* 0 while every call is seen */
    struct readings readings;
};

bool budget_runs_free(const struct tracee *tracee)
{
    return tracee->budget && tracee->budget->runs_free;
}

static double share_of(const struct tracee *tracee)
{
    return engine_of(tracee)->context.options->budget;
}

static double most_credit_ns(const struct tracee *tracee)
{
    return MAX(share_of(tracee) * SAVING_NS, 2.0 * WINDOW_COST_NS);
}

static void update_credit(struct tracee *tracee, int64_t now)
{
    struct budget *budget = tracee->budget;
    double earned_ns = share_of(tracee) * (double)(now - budget->earned_until_ns);
    double spent_ns = HIDDEN_COST_FACTOR * (double)(tracee->tracing_ns - budget->spent_until_ns);
    budget->credit_ns = MIN(budget->credit_ns + earned_ns - spent_ns, most_credit_ns(tracee));
    budget->earned_until_ns = now;
    budget->spent_until_ns = tracee->tracing_ns;
}

void budget_settle(struct tracee *tracee)
{
    struct budget *budget = tracee->budget;
    if (!budget || !budget->unseen_since_ns)
        return;
    struct readings readings = take_readings(tid_of(tracee));
    emit_estimate(budget->sample, &budget->readings, &readings, budget->unseen_since_ns,
                  &tracee->thread, &engine_of(tracee)->context.sink);
    budget->readings = readings;
    budget->unseen_since_ns = now_ns();
}

static void open_window(struct tracee *tracee)
{
    budget_settle(tracee);
    tracee->budget->unseen_since_ns = 0;
    process_of(tracee)->free_running_threads--;
    process_refresh_flags(process_of(tracee));
}

static void close_window(struct tracee *tracee, int64_t now)
{
    struct budget *budget = tracee->budget;
    /* At random, so that windows do not keep step with anything that the program does. */
    double wanted_ns = (0.5 + drand48()) * WINDOW_COST_NS - budget->credit_ns;
    budget->next_window_ns = now + (int64_t)MIN(wanted_ns / share_of(tracee), LONGEST_REST_NS);
    budget->runs_free = true;
    budget->unseen_since_ns = now;
    budget->readings = take_readings(tid_of(tracee));
    tracee_set_alarm(tracee, budget->next_window_ns);
    process_of(tracee)->free_running_threads++;
    process_refresh_flags(process_of(tracee));
}

void budget_charge_lap(struct tracee *tracee, const struct lap *lap)
{
    const struct traced_process *process = process_of(tracee);
    if (share_of(tracee) == 0 || !process->counted || !process->timed)
        return;
    if (!tracee->budget) {
        tracee->budget = NEW(struct budget);
        *tracee->budget = (struct budget){.credit_ns = most_credit_ns(tracee),
                                          .earned_until_ns = lap->end_ns,
                                          .spent_until_ns = tracee->tracing_ns,
                                          .sample = call_sample_new()};
    }
    struct budget *budget = tracee->budget;
    update_credit(tracee, lap->end_ns);
    if (budget->unseen_since_ns) {
        if (!budget->runs_free)
            open_window(tracee);
        return;
    }
    if (tracee->mode == RUN_STEPPING)
        budget->cpu_ns += lap->cpu_ns == UNMEASURED ? lap->end_ns - lap->start_ns : lap->cpu_ns;
    /* A program's first calls are like none that follow, and must be out of the sample. */
    if (budget->credit_ns < 0 && budget->calls_seen >= 3 * SAMPLE_SIZE / 2 &&
        tracee->open.state == CALL_RUNNING)
        close_window(tracee, lap->end_ns);
}

bool budget_sample_call(struct tracee *tracee, const struct open_call *open,
                        const struct span *span)
{
    struct budget *budget = tracee->budget;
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

void budget_attend(struct tracee *tracee, int64_t now)
{
    struct budget *budget = tracee->budget;
    if (!budget_runs_free(tracee))
        return;
    if (now >= budget->next_window_ns)
        budget->runs_free = false;
    else
        tracee_set_alarm(tracee, budget->next_window_ns);
}

void budget_end(struct tracee *tracee)
{
    if (!tracee->budget)
        return;
    if (tracee->budget->unseen_since_ns)
        open_window(tracee);
    call_sample_free(tracee->budget->sample);
    free(tracee->budget);
    tracee->budget = NULL;
}
