#include "tracer/backends/ptrace/usage.h"

#include "base/clock.h"
#include "tracer/backends/ptrace/engine.h"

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

void usage_start_process(struct traced_process *process, const struct origin *origin)
{
    process->traced_since_ns = now_ns();
    if (origin->kind != ORIGIN_CLONED)
        read_counters(process->process.identity.pid, &process->accounted);
}

void usage_start_thread(struct tracee *tracee, const struct origin *origin)
{
    struct proc_schedstat schedstat;
    tracee->accounted_until_ns = now_ns();
    tracee->accounted_tracing_ns = tracee->tracing_ns;
    if (origin->kind != ORIGIN_CLONED && proc_schedstat(tid_of(tracee), &schedstat))
        tracee->accounted_cpu_wait_ns = schedstat.cpu_wait_ns;
}

/* Returns how far a counter has risen above *ACCOUNTED, and raises that to it. */
static int64_t catch_up(int64_t *accounted, int64_t counter)
{
    int64_t rise = MAX(counter - *accounted, 0);
    *accounted += rise;
    return rise;
}

void usage_account_thread(struct tracee *tracee)
{
    struct traced_process *process = process_of(tracee);
    struct usage *usage = &process->unreported;
    struct proc_schedstat schedstat;
    usage->thread_time_ns += catch_up(&tracee->accounted_until_ns, now_ns());
    usage->tracing_ns += catch_up(&tracee->accounted_tracing_ns, tracee->tracing_ns);
    process->most_tracing_ns = MAX(process->most_tracing_ns, tracee->tracing_ns);
    if (proc_schedstat(tid_of(tracee), &schedstat))
        usage->cpu_wait_ns += catch_up(&tracee->accounted_cpu_wait_ns, schedstat.cpu_wait_ns);
}

void usage_report(struct traced_process *process)
{
    struct usage usage = process->unreported, counters, *accounted = &process->accounted;
    process->unreported = (struct usage){0};
    if (read_counters(process->process.identity.pid, &counters)) {
        usage.user_ns = catch_up(&accounted->user_ns, counters.user_ns);
        usage.kernel_ns = catch_up(&accounted->kernel_ns, counters.kernel_ns);
        usage.major_faults = catch_up(&accounted->major_faults, counters.major_faults);
    } else {
        usage.user_ns = usage.kernel_ns = usage.major_faults = UNMEASURED;
    }
    if (!process->engine->clocks.available[CLOCK_KIND_SCHEDSTAT])
        usage.cpu_wait_ns = UNMEASURED;

    /* The main thread may have exited, and then shows no memory. */
    struct proc_status status;
    const struct thread *any = LIST_FIRST(&process->process.threads);
    usage.peak_rss_bytes =
        proc_status(any->identity.tid, &status) ? status.peak_rss_bytes : UNMEASURED;
    int64_t traced_ns = MAX(now_ns() - process->traced_since_ns, process->most_tracing_ns + 1);
    usage.busiest_tracing_share = (double)process->most_tracing_ns / (double)traced_ns;
    emit(&process->engine->context.sink, &(struct event){.kind = EVENT_USAGE,
                                                         .process = &process->process.identity,
                                                         .usage = &usage});
}
