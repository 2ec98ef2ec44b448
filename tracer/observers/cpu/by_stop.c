#include "tracer/observers/cpu/by_stop.h"

#include "base/clock.h"

/* In periods. Time from before a thread was noticed is shared among several samples. */
enum { USUAL_MAX_WEIGHT = 8, MAX_ESTATE = 16 };

static bool has_run_since_last_stop(const struct subject *subject)
{
    return subject->meter.usage.slices != subject->at_last_stop.slices ||
           subject->meter.usage.cpu_ns != subject->at_last_stop.cpu_ns;
}

void by_stop_look(const struct sampler *sampler, struct subject *subject, bool punctual)
{
    presence_update(&subject->presence, subject->meter.tid, &subject->meter.usage, punctual);
    if (subject->presence.state == PRESENCE_ASLEEP)
        guard_saw_sleep(&subject->guard);
    if (subject->presence.state != PRESENCE_RUNNING || subject->request != REQUEST_NONE ||
        !has_run_since_last_stop(subject))
        return;

    subject->request = guard_request_stop(&subject->guard);
    subject->cpu_ns_at_request = subject->meter.usage.cpu_ns;
    if (subject->request != REQUEST_NONE)
        subject->presence.voluntary_switches++; /* the stop is no sleep */
    else if (arrears(subject) > 0)
        charge_unsampled(sampler, subject, "[not sampled: between large transfers]");
}

static const struct stack *take_stack(struct sampler *sampler, const struct subject *subject)
{
    struct snapshot snapshot = {.tid = subject->meter.tid};
    const struct registers *registers = &snapshot.registers;
    if (!registers_read(snapshot.tid, &snapshot.registers))
        return NULL;
    AUTO_FREE char *call = registers->call_number < 0 ? NULL : kernel_function_of(registers);
    snapshot.kernel_function = call;
    return unwind(sampler->unwinder, subject->space, &snapshot);
}

/* A sample stands for the time since the one before. */
static int64_t weight(const struct sampler *sampler, const struct subject *subject)
{
    const struct proc_schedstat *usage = &subject->meter.usage;
    int64_t since_request = usage->cpu_ns - subject->cpu_ns_at_request;
    int64_t limit = MAX(USUAL_MAX_WEIGHT * sampler->period + since_request, arrears(subject) / 2);
    return MIN(arrears(subject), limit);
}

/* Threads too brief for a sample each are represented by the young threads that do get one. */
static void inherit(struct sampler *sampler, struct subject *subject)
{
    int64_t share = MIN(sampler->estate_ns, USUAL_MAX_WEIGHT * sampler->period);
    sampler->estate_ns -= share;
    subject->charged_ns -= share;
}

void by_stop_bequeath(struct sampler *sampler, struct subject *subject)
{
    if (!subject->young || arrears(subject) > USUAL_MAX_WEIGHT * sampler->period)
        return;
    if (sampler->estate_ns > MAX_ESTATE * sampler->period) {
        charge_unsampled(sampler, subject, "[not sampled]");
        return;
    }
    sampler->estate_ns += arrears(subject);
    subject->charged_ns += arrears(subject);
}

void by_stop_answer(struct sampler *sampler, struct subject *subject)
{
    if (subject->request == REQUEST_NONE)
        return;
    roster_read(&sampler->roster, &subject->meter, now_ns());
    subject->at_last_stop = subject->meter.usage;
    bool wanted = subject->request == REQUEST_SAMPLE && arrears(subject) > 0;
    const struct stack *stack = wanted ? take_stack(sampler, subject) : NULL;
    if (stack && subject->young)
        inherit(sampler, subject);
    if (stack)
        charge(sampler, subject, stack, weight(sampler, subject));
    guard_stopped(&subject->guard);
    subject->request = REQUEST_NONE;
}
