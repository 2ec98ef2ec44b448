#include "tracer/observers/cpu/by_stop.h"

#include "base/clock.h"

/* In periods. Time from before a thread was noticed is shared among several samples. */
enum { USUAL_MAX_WEIGHT = 8, MAX_SHORT_LIVED = 16 };

static bool has_run_since_last_stop(const struct sampled_thread *sampled)
{
    return sampled->usage.schedstat.slices != sampled->at_last_stop.slices ||
           sampled->usage.schedstat.cpu_ns != sampled->at_last_stop.cpu_ns;
}

void by_stop_request(const struct sampler *sampler, struct sampled_thread *sampled, bool on_time)
{
    oncpu_state_update(&sampled->oncpu, sampled->usage.tid, &sampled->usage.schedstat, on_time);
    if (sampled->oncpu.state == ONCPU_ASLEEP)
        sample_guard_saw_sleep(sampled->thread);
    if (sampled->oncpu.state != ONCPU_RUNNING || sampled->request != SAMPLE_NONE ||
        !has_run_since_last_stop(sampled))
        return;

    sampled->request = sample_guard_request(sampled->thread);
    sampled->cpu_ns_at_request = sampled->usage.schedstat.cpu_ns;
    if (sampled->request != SAMPLE_NONE)
        sampled->oncpu.voluntary_switches++; /* the ptrace-stop must not count as a sleep */
    else if (uncharged_ns(sampled) > 0)
        charge_unsampled(sampler, sampled, "[not sampled: between large transfers]");
}

static const struct stack *take_stack(struct sampler *sampler, const struct sampled_thread *sampled)
{
    struct unwind_input input = {.tid = sampled->usage.tid};
    const struct registers *registers = &input.registers;
    if (!registers_read(input.tid, &input.registers))
        return NULL;
    AUTO_FREE char *call = registers->call_number < 0 ? NULL : kernel_function_of(registers);
    input.kernel_function = call;
    return unwind(sampler->unwinder, sampled->space, &input);
}

/* A sample stands for the time since the one before. */
static int64_t weight(const struct sampler *sampler, const struct sampled_thread *sampled)
{
    const struct proc_schedstat *schedstat = &sampled->usage.schedstat;
    int64_t since_request = schedstat->cpu_ns - sampled->cpu_ns_at_request;
    int64_t limit =
        MAX(USUAL_MAX_WEIGHT * sampler->period + since_request, uncharged_ns(sampled) / 2);
    return MIN(uncharged_ns(sampled), limit);
}

/* The time of threads that exit before their first sample is added to the first samples of other
 * new threads. */
static void take_short_lived_time(struct sampler *sampler, struct sampled_thread *sampled)
{
    int64_t share = MIN(sampler->short_lived_ns, USUAL_MAX_WEIGHT * sampler->period);
    sampler->short_lived_ns -= share;
    sampled->charged_ns -= share;
}

void by_stop_thread_ended(struct sampler *sampler, struct sampled_thread *sampled)
{
    if (!sampled->is_new || uncharged_ns(sampled) > USUAL_MAX_WEIGHT * sampler->period)
        return;
    if (sampler->short_lived_ns > MAX_SHORT_LIVED * sampler->period) {
        charge_unsampled(sampler, sampled, "[not sampled]");
        return;
    }
    sampler->short_lived_ns += uncharged_ns(sampled);
    sampled->charged_ns += uncharged_ns(sampled);
}

void by_stop_sample(struct sampler *sampler, struct sampled_thread *sampled)
{
    if (sampled->request == SAMPLE_NONE)
        return;
    busy_threads_read(&sampler->busy_threads, &sampled->usage, now_ns());
    sampled->at_last_stop = sampled->usage.schedstat;
    bool wanted = sampled->request == SAMPLE_FAIR && uncharged_ns(sampled) > 0;
    const struct stack *stack = wanted ? take_stack(sampler, sampled) : NULL;
    if (stack && sampled->is_new)
        take_short_lived_time(sampler, sampled);
    if (stack)
        charge(sampled, stack, weight(sampler, sampled));
    sampled->request = SAMPLE_NONE;
}
