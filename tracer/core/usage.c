#include "tracer/core/usage.h"

#include "base/clock.h"
#include "tracer/core/emit.h"
#include "tracer/os/proc.h"

static bool read_counters(pid_t pid, struct usage *counters)
{
    struct proc_stat stat;
    if (!proc_process_stat(pid, &stat))
        return false;
    *counters = (struct usage){
        .user_ns = stat.user_ns, .kernel_ns = stat.kernel_ns, .major_faults = stat.major_faults};
    /* stat counts in hundredths of a second. The CPU clock has the exact sum. */
    clockid_t clock;
    int64_t ticked_ns = stat.user_ns + stat.kernel_ns;
    int64_t exact_ns = clock_getcpuclockid(pid, &clock) == 0 ? clock_ns(clock) : 0;
    if (exact_ns > ticked_ns) {
        double kernel_share = ticked_ns ? (double)stat.kernel_ns / (double)ticked_ns : 0.5;
        counters->kernel_ns += (int64_t)(kernel_share * (double)(exact_ns - ticked_ns));
        counters->user_ns = exact_ns - counters->kernel_ns;
    }
    return true;
}

void usage_start_process(struct process *process, const struct origin *origin)
{
    process->usage.traced_since_ns = now_ns();
    if (origin->kind != ORIGIN_CLONED)
        read_counters(process->identity.pid, &process->usage.accounted);
}

void usage_start_thread(struct thread *thread, const struct origin *origin)
{
    struct proc_schedstat schedstat;
    thread->accounted =
        (struct usage){.thread_time_ns = now_ns(), .tracing_ns = thread->tracing_ns};
    if (origin->kind != ORIGIN_CLONED && proc_schedstat(thread->identity.tid, &schedstat))
        thread->accounted.cpu_wait_ns = schedstat.cpu_wait_ns;
}

/* Returns how far a counter has risen above *ACCOUNTED, and raises that to it. */
static int64_t take_rise(int64_t *accounted, int64_t counter)
{
    int64_t rise = MAX(counter - *accounted, 0);
    *accounted += rise;
    return rise;
}

void usage_account_thread(struct thread *thread)
{
    struct usage_account *process = &thread->process->usage;
    struct usage *usage = &process->unreported, *accounted = &thread->accounted;
    struct proc_schedstat schedstat;
    usage->thread_time_ns += take_rise(&accounted->thread_time_ns, now_ns());
    usage->tracing_ns += take_rise(&accounted->tracing_ns, thread->tracing_ns);
    process->most_tracing_ns = MAX(process->most_tracing_ns, thread->tracing_ns);
    /* Of thousands of threads most still sleep in the call that they were found in. */
    bool has_run = call_stack_state(&thread->calls) != CALL_RUNNING ||
                   !thread->calls.top->call.began_untraced ||
                   !thread->process->trace->has_schedstat;
    if (has_run && proc_schedstat(thread->identity.tid, &schedstat)) {
        usage->cpu_wait_ns += take_rise(&accounted->cpu_wait_ns, schedstat.cpu_wait_ns);
        thread->process->trace->has_schedstat = true;
    }
}

void usage_report(struct process *process)
{
    struct usage_account *own = &process->usage;
    struct usage usage = own->unreported, counters;
    own->unreported = (struct usage){0};
    if (read_counters(process->identity.pid, &counters)) {
        usage.user_ns = take_rise(&own->accounted.user_ns, counters.user_ns);
        usage.kernel_ns = take_rise(&own->accounted.kernel_ns, counters.kernel_ns);
        usage.major_faults = take_rise(&own->accounted.major_faults, counters.major_faults);
    } else {
        usage.user_ns = usage.kernel_ns = usage.major_faults = UNMEASURED;
    }
    if (!process->trace->has_schedstat)
        usage.cpu_wait_ns = UNMEASURED;

    /* The main thread may have exited, and then shows no memory. */
    struct proc_status status;
    const struct thread *any = LIST_FIRST(&process->threads);
    usage.peak_rss_bytes =
        proc_status(any->identity.tid, &status) ? status.peak_rss_bytes : UNMEASURED;
    int64_t traced_ns = MAX(now_ns() - own->traced_since_ns, own->most_tracing_ns + 1);
    usage.busiest_tracing_share = (double)own->most_tracing_ns / (double)traced_ns;
    emit_process_event(process, (struct event){.kind = EVENT_USAGE, .usage = &usage});
}
