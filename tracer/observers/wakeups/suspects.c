#include "tracer/observers/wakeups/suspects.h"

#include "base/text.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>

enum { MAX_TASKS_NAMED = 3, MAX_TASKS_EXAMINED = 32 };
enum { INTERRUPT_STORM_PER_S = 5000, INTERRUPT_STORM_LEAST = 100 };

typedef ARRAY_OF(struct suspect) suspect_list;

#define ADD_SUSPECT(suspects, seen, ...) \
    ARRAY_PUSH(suspects, (struct suspect){format_text(__VA_ARGS__), seen})
enum { INFERRED, SEEN };

bool is_realtime(int policy)
{
    return policy == SCHED_FIFO || policy == SCHED_RR || policy == SCHED_DEADLINE;
}

/* A higher value always runs first, and equal values share the CPU. */
static int priority_of(const struct proc_stat *task)
{
    return task->policy == SCHED_DEADLINE ? 100 : task->realtime_priority;
}

static struct short_text format_policy(const struct proc_stat *task)
{
    static const char *const names[] = {"OTHER", "FIFO", "RR",       "BATCH",
                                        "ISO",   "IDLE", "DEADLINE", "EXT"};
    struct short_text policy;
    const char *name = (size_t)task->policy < COUNT_OF(names) ? names[task->policy] : "UNKNOWN";
    if (task->realtime_priority)
        snprintf(policy.text, sizeof policy.text, "SCHED_%s %d", name, task->realtime_priority);
    else
        snprintf(policy.text, sizeof policy.text, "SCHED_%s", name);
    return policy;
}

static char *describe_task(const struct cpu_share *share, const char *name, const char *state)
{
    if (share->tid == share->pid)
        return format_text("%s (pid %d, %s)", name, share->pid, state);
    return format_text("%s (thread %d of pid %d, %s)", name, share->tid, share->pid, state);
}

/* Whether PART is enough of the lateness to be worth explaining. An unknown part may be. */
static bool matters(const struct late_wakeup *wakeup, int64_t part_ns)
{
    return part_ns == UNMEASURED || part_ns >= wakeup->span.duration_ns / 4;
}

/* Returns whether the task is known to have a lower priority than the late thread. */
static bool add_seen_task(suspect_list *suspects, const struct late_wakeup *wakeup,
                          const struct evidence *evidence, const struct cpu_share *share)
{
    struct short_text time = format_duration(share->ran_ns);
    if (share->tid == 0) {
        /* perf gives both the id 0. */
        bool may_be_foreign = matters(wakeup, wakeup->detail.cpu_wait_ns);
        ADD_SUSPECT(suspects, SEEN, "CPU %d was idle%s for %s", wakeup->detail.cpu,
                    may_be_foreign ? ", or in another PID namespace," : "", time.text);
        return false;
    }
    struct proc_stat task = {.name = "a task"};
    const struct proc_stat *former = snapshot_realtime_task(evidence->before, share->tid);
    bool is_alive = proc_thread_stat(share->tid, &task);
    if (!is_alive && !switch_log_find_name(evidence->log, share->tid, task.name) && former)
        task = *former;
    AUTO_FREE char *who =
        describe_task(share, task.name, is_alive ? format_policy(&task).text : "since exited");
    ADD_SUSPECT(suspects, SEEN, "%s ran for %s", who, time.text);
    return is_alive && priority_of(&task) < priority_of(&wakeup->stat);
}

static void add_seen_tasks(suspect_list *suspects, const struct late_wakeup *wakeup,
                           const struct evidence *evidence)
{
    /* Unless the thread was runnable, a task can only have delayed it by running throughout. */
    bool waited_for_cpu = matters(wakeup, wakeup->detail.cpu_wait_ns);
    int64_t least_ns = wakeup->span.duration_ns / 10 * (waited_for_cpu ? 1 : 8);
    size_t named = 0;
    int64_t inverted_ns = 0;
    ARRAY_FOREACH (share, &wakeup->ran_instead) {
        if (share->tid == wakeup->thread.tid || share->ran_ns < least_ns)
            continue;
        if (named++ < MAX_TASKS_NAMED && add_seen_task(suspects, wakeup, evidence, share))
            inverted_ns += share->ran_ns;
    }
    if (waited_for_cpu && matters(wakeup, inverted_ns))
        ADD_SUSPECT(suspects, INFERRED,
                    "a lower priority went first: real-time throttling "
                    "(kernel.sched_rt_runtime_us), or kernel code that cannot "
                    "be preempted");
}

static bool may_run_on(pid_t tid, int cpu)
{
    cpu_set_t allowed;
    return sched_getaffinity(tid, sizeof allowed, &allowed) != 0 || CPU_ISSET(cpu, &allowed);
}

/* 0 for a task that cannot have delayed the thread. One with a higher priority is a suspect on any
 * CPU, since it may have migrated. */
static int suspicion(const struct late_wakeup *wakeup, pid_t tid, const struct proc_stat *task)
{
    bool on_same_cpu = task->cpu == wakeup->detail.cpu;
    if (priority_of(task) > priority_of(&wakeup->stat) && may_run_on(tid, wakeup->detail.cpu))
        return 2 + on_same_cpu;
    return priority_of(task) == priority_of(&wakeup->stat) && on_same_cpu;
}

struct candidate {
    struct cpu_share share;
    struct proc_stat task;
    int suspicion;
};

static void add_busy_tasks(suspect_list *suspects, const struct late_wakeup *wakeup,
                           const struct evidence *evidence)
{
    cpu_shares busy = snapshot_who_ran(evidence->before, evidence->after);
    struct candidate candidates[MAX_TASKS_EXAMINED];
    size_t count = 0;
    int highest = 1;
    for (size_t i = 0; i < busy.count && count < COUNT_OF(candidates); i++) {
        struct candidate next = {.share = busy.items[i]};
        if (next.share.tid == wakeup->thread.tid || !matters(wakeup, next.share.ran_ns) ||
            !proc_thread_stat(next.share.tid, &next.task))
            continue;
        next.suspicion = suspicion(wakeup, next.share.tid, &next.task);
        highest = MAX(highest, next.suspicion);
        candidates[count] = next;
        count += next.suspicion > 0;
    }
    free(busy.items);

    struct short_text period = format_duration(snapshot_period(evidence->before, evidence->after));
    for (size_t i = 0, named = 0; i < count && named < MAX_TASKS_NAMED; i++) {
        const struct candidate *next = &candidates[i];
        if (next->suspicion < highest)
            continue;
        AUTO_FREE char *who =
            describe_task(&next->share, next->task.name, format_policy(&next->task).text);
        ADD_SUSPECT(suspects, INFERRED, "%s ran for %s of the surrounding %s, last on CPU %d", who,
                    format_duration(next->share.ran_ns).text, period.text, next->task.cpu);
        named++;
    }
}

static void add_exited_tasks(suspect_list *suspects, const struct late_wakeup *wakeup,
                             const struct evidence *evidence)
{
    ARRAY_FOREACH (task, &evidence->before->realtime) {
        if (suspects->count >= MAX_TASKS_NAMED ||
            priority_of(&task->stat) <= priority_of(&wakeup->stat) ||
            snapshot_has_task(evidence->after, task->share.tid))
            continue;
        AUTO_FREE char *who =
            describe_task(&task->share, task->stat.name, format_policy(&task->stat).text);
        ADD_SUSPECT(suspects, INFERRED, "%s has exited since, last seen on CPU %d", who,
                    task->stat.cpu);
    }
}

static void add_slack(suspect_list *suspects, const struct late_wakeup *wakeup)
{
    int64_t own_ns = wakeup->detail.timer_slack_ns;
    if (wakeup->polling_slack_ns > own_ns && matters(wakeup, wakeup->polling_slack_ns))
        ADD_SUSPECT(suspects, INFERRED,
                    "the kernel lets %s run 0.1%% over, here %s; a timerfd does not",
                    wakeup->span.operation, format_duration(wakeup->polling_slack_ns).text);
    else if (own_ns > 0 && matters(wakeup, own_ns))
        ADD_SUSPECT(suspects, INFERRED, "its timer slack lets a timer fire %s late",
                    format_duration(own_ns).text);
}

static void add_cpu_losses(suspect_list *suspects, const struct late_wakeup *wakeup,
                           const struct evidence *evidence)
{
    int cpu = wakeup->detail.cpu;
    int64_t period_ns = snapshot_period(evidence->before, evidence->after);
    struct short_text period = format_duration(period_ns);
    struct cpu_losses losses = snapshot_cpu_losses(evidence->before, evidence->after, cpu);
    if (matters(wakeup, losses.stolen_ns))
        ADD_SUSPECT(suspects, INFERRED, "the hypervisor took %s of the surrounding %s from CPU %d",
                    format_duration(losses.stolen_ns).text, period.text, cpu);
    if (matters(wakeup, losses.interrupts_ns))
        ADD_SUSPECT(suspects, INFERRED, "interrupts took %s of the surrounding %s on CPU %d",
                    format_duration(losses.interrupts_ns).text, period.text, cpu);
    struct interrupt_load load = snapshot_busiest_interrupt(evidence->before, evidence->after, cpu);
    if (load.count >= MAX(INTERRUPT_STORM_LEAST, period_ns * INTERRUPT_STORM_PER_S / NS_PER_S))
        ADD_SUSPECT(suspects, INFERRED,
                    "interrupt %s fired %s times on CPU %d in the surrounding %s", load.name,
                    format_count(load.count).text, cpu, period.text);
}

static suspect_list find_suspects(const struct late_wakeup *wakeup, const struct evidence *evidence)
{
    suspect_list suspects = {0};
    bool waited_for_cpu = matters(wakeup, wakeup->detail.cpu_wait_ns);
    int64_t not_queued_ns = wakeup->span.duration_ns - MAX(0, wakeup->detail.cpu_wait_ns);
    if (wakeup->overdue_ns > 0 && matters(wakeup, not_queued_ns))
        ADD_SUSPECT(&suspects, SEEN,
                    "it asked to wait %s after the deadline: it was busy, "
                    "or held in a stop by lattrace",
                    format_duration(wakeup->overdue_ns).text);
    if (evidence->throttled_ns > 0 && matters(wakeup, evidence->throttled_ns))
        ADD_SUSPECT(&suspects, INFERRED,
                    "cgroup %s was throttled for %s, having used up its CPU quota", wakeup->cgroup,
                    format_duration(evidence->throttled_ns).text);
    if (matters(wakeup, wakeup->detail.timer_wait_ns))
        add_slack(&suspects, wakeup);
    if (evidence->log) {
        add_seen_tasks(&suspects, wakeup, evidence);
    } else if (waited_for_cpu) {
        add_exited_tasks(&suspects, wakeup, evidence);
        add_busy_tasks(&suspects, wakeup, evidence);
    }
    if (!suspects.count || matters(wakeup, wakeup->detail.timer_wait_ns))
        add_cpu_losses(&suspects, wakeup, evidence);
    if (!suspects.count && !evidence->log && wakeup->detail.cpu_wait_ns > 0 && waited_for_cpu)
        ADD_SUSPECT(&suspects, INFERRED, "a task that has exited or moved, or that /proc hides");
    return suspects;
}

void deliver_wakeup(const struct event_sink *sink, struct late_wakeup *wakeup,
                    const struct evidence *evidence)
{
    suspect_list suspects = evidence ? find_suspects(wakeup, evidence) : (suspect_list){0};
    struct short_text policy = format_policy(&wakeup->stat);
    struct wakeup_detail detail = wakeup->detail;
    detail.policy = policy.text;
    detail.suspects = suspects.items;
    detail.suspect_count = suspects.count;
    struct span span = wakeup->span;
    span.wakeup = wakeup->has_detail ? &detail : NULL;
    emit(sink, &(struct event){.kind = EVENT_SPAN,
                               .process = &wakeup->process,
                               .thread = &wakeup->thread,
                               .span = &span});
    ARRAY_FOREACH (suspect, &suspects)
        free((char *)suspect->description);
    free(suspects.items);
    free(wakeup->ran_instead.items);
}
