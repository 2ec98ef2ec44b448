#include "tracer/observers/wakeups/waits.h"

#include <fcntl.h>
#include <sys/prctl.h>

#define RESUMING_NS (50 * NS_PER_US)

static bool sets_timerfd(const struct syscall_info *call)
{
    return call->id == SYSCALL_timerfd_settime || call->id == SYSCALL_timerfd_settime64;
}

bool waits_need_call(const struct syscall_info *call)
{
    return is_timed_wait(call) || sets_timerfd(call) || call->id == SYSCALL_read ||
           call->id == SYSCALL_prctl;
}

static int64_t total_cpu_wait(struct thread_waits *waits)
{
    if (waits->schedstat < 0)
        waits->schedstat = proc_open(waits->thread->identity.tid, "schedstat", O_RDONLY);
    struct proc_schedstat schedstat;
    return proc_read_schedstat(waits->schedstat, &schedstat) ? schedstat.cpu_wait_ns : UNMEASURED;
}

void waits_close_files(struct thread_waits *waits)
{
    close_at_scope_end(&waits->schedstat);
    waits->schedstat = -1;
}

bool waits_call_entered(struct thread_waits *waits, const struct call *call)
{
    struct process_waits *process = waits->process;
    pid_t tid = waits->thread->identity.tid;
    waits->call.info = call->info;
    waits->call.has_timeout = is_timed_wait(call->info) &&
                              call_timeout(tid, call, &waits->call.timeout) &&
                              waits->call.timeout.ns > 0;
    if (call->info->id == SYSCALL_read)
        waits->call.is_wait = timerfds_read_entered(&process->timers, tid, call);
    else
        waits->call.is_wait = waits->call.has_timeout ||
                              (call->info->wait_rule == RULE_POLL && process->timers.count);
    if (!waits->call.is_wait)
        return false;
    if (!process->knows_offsets)
        process->offsets = read_clock_offsets(tid);
    process->knows_offsets = true;
    waits->call.cpu_wait_at_entry_ns = total_cpu_wait(waits);
    waits->call.entered_ns = now_ns();
    return true;
}

/* A longer delay after the entry stop counts as lateness, as it does for the thread. Also, without
 * perf a long run-queue wait at the exit shifts the tracer's estimate of the start. */
static int64_t start_of(const struct thread_waits *waits, const struct call *call)
{
    return MIN(call->start_ns, waits->call.entered_ns + RESUMING_NS);
}

static int64_t deadline_reached(struct thread_waits *waits, const struct call *call)
{
    struct process_waits *process = waits->process;
    if (call->info->id == SYSCALL_read)
        return timerfds_read_returned(&process->timers, waits->thread->identity.tid, call);
    if (!waits->call.has_timeout || !timed_out(call))
        return UNMEASURED;
    int64_t start_ns = call->began_untraced ? UNMEASURED : start_of(waits, call);
    return timeout_deadline(&waits->call.timeout, start_ns, &process->offsets);
}

void waits_call_returned(struct thread_waits *waits, const struct call *call)
{
    pid_t tid = waits->thread->identity.tid;
    if (sets_timerfd(call->info) && call->result == 0)
        timerfds_refresh(&waits->process->timers, tid, (int)call->arguments[0]);
    if (call->info->id == SYSCALL_prctl && call->arguments[0] == PR_SET_TIMERSLACK)
        waits->timer_slack_ns = call->arguments[1] ? (int64_t)call->arguments[1] : UNMEASURED;

    bool handler_came_between = waits->call.info != call->info;
    if (handler_came_between) {
        waits->call.is_wait = call->info->id == SYSCALL_read;
        waits->call.has_timeout = false;
        waits->call.cpu_wait_at_entry_ns = UNMEASURED;
    }
    waits->call.deadline_ns = deadline_reached(waits, call);
    if (!waits->call.is_wait)
        return;
    waits->call.cpu_wait_at_return_ns = total_cpu_wait(waits);
    int64_t lateness_ns = call->end_ns - waits->call.deadline_ns;
    waits->call.has_stat = waits->call.deadline_ns != UNMEASURED &&
                           lateness_ns >= MIN(SUSPICIOUS_NS, waits->worst_ns / 2) &&
                           proc_thread_stat(tid, &waits->call.stat);
}

/* Some of the time in the run queue came before the call began, as the entry stop ended. If the
 * deadline had passed by then, what counts is the time since the previous wait. */
static int64_t cpu_wait_of(const struct thread_waits *waits, const struct call *call)
{
    int64_t start_ns = start_of(waits, call), deadline_ns = waits->call.deadline_ns;
    bool overdue = deadline_ns != UNMEASURED && deadline_ns < start_ns;
    int64_t from = overdue ? waits->cpu_wait_at_last_end_ns : waits->call.cpu_wait_at_entry_ns;
    int64_t to = waits->call.cpu_wait_at_return_ns;
    if (from == UNMEASURED || to == UNMEASURED)
        return UNMEASURED;
    return MAX(0, to - from - MAX(0, start_ns - waits->call.entered_ns));
}

/* Reading another thread's timer slack needs CAP_SYS_NICE. Real-time threads have none. */
static int64_t timer_slack(const struct thread_waits *waits)
{
    if (is_realtime(waits->call.stat.policy))
        return 0;
    AUTO_FREE char *text = proc_read_top(waits->thread->identity.tid, "timerslack_ns");
    return text ? strtoll(text, NULL, 10) : waits->timer_slack_ns;
}

static void add_detail(const struct thread_waits *waits, const struct wait *wait,
                       struct late_wakeup *wakeup)
{
    int64_t lateness_ns = wakeup->span.duration_ns;
    int64_t cpu_wait_ns = MIN(wait->cpu_wait_ns, lateness_ns);
    wakeup->has_detail = true;
    wakeup->stat = waits->call.stat;
    wakeup->overdue_ns = MAX(0, wait->start_ns - waits->call.deadline_ns);
    int64_t timer_wait_ns = cpu_wait_ns == UNMEASURED ? UNMEASURED : lateness_ns - cpu_wait_ns;
    wakeup->detail = (struct wakeup_detail){
        .cpu = wakeup->stat.cpu,
        .timer_slack_ns = timer_slack(waits),
        .timer_wait_ns = wakeup->overdue_ns ? 0 : timer_wait_ns,
        .cpu_wait_ns = cpu_wait_ns,
    };
    if (waits->call.info->wait_rule == RULE_POLL && !is_realtime(wakeup->stat.policy))
        wakeup->polling_slack_ns = polling_slack(waits->call.timeout.ns);
}

/* A deadline in the past usually just means "do not wait". It counts as missed if it comes from a
 * timerfd, or is the next period of a thread that sleeps until absolute times. */
static bool is_missed_period(const struct thread_waits *waits, const struct call *call)
{
    if (call->info->id == SYSCALL_read)
        return true;
    return call->info->wait_rule == RULE_SLEEP && waits->last_deadline_ns &&
           waits->call.deadline_ns > waits->last_deadline_ns;
}

static bool spans(const struct wait *wait, int64_t time_ns)
{
    return wait->start_ns <= time_ns && time_ns <= wait->end_ns;
}

bool waits_call_finished(struct thread_waits *waits, const struct call *call,
                         struct late_wakeup *wakeup)
{
    if (!waits->call.is_wait)
        return false;
    int64_t deadline_ns = waits->call.deadline_ns;
    struct wait wait = {start_of(waits, call), call->end_ns, cpu_wait_of(waits, call)};
    waits->cpu_wait_at_last_end_ns = waits->call.cpu_wait_at_return_ns;
    if (deadline_ns == UNMEASURED) {
        if (call->info->wait_rule == RULE_POLL)
            waits->last_poll = wait;
        return false;
    }
    if (call->info->id == SYSCALL_read && spans(&waits->last_poll, deadline_ns))
        wait = waits->last_poll;
    if (deadline_ns < wait.start_ns && !is_missed_period(waits, call))
        return false;

    *wakeup = (struct late_wakeup){
        .process = waits->thread->process->identity,
        .thread = waits->thread->identity,
        .span = {.kind = SPAN_WAKEUP,
                 .operation = call->info->name,
                 .start_ns = deadline_ns,
                 .duration_ns = MAX(0, wait.end_ns - deadline_ns),
                 .cpu_ns = UNMEASURED,
                 .wait_class = WAIT_BLOCKED},
    };
    /* Periods missed while catching up have the same cause as the first, and would hide it. */
    bool is_catching_up = deadline_ns < wait.start_ns && deadline_ns <= waits->last_woke_ns &&
                          wakeup->span.duration_ns <= waits->stall_ns;
    if (!is_catching_up)
        waits->stall_ns = wakeup->span.duration_ns;
    if (waits->call.has_stat && !is_catching_up)
        add_detail(waits, &wait, wakeup);
    waits->worst_ns = MAX(waits->worst_ns, wakeup->span.duration_ns);
    waits->last_deadline_ns = deadline_ns;
    waits->last_woke_ns = wait.end_ns;
    return true;
}
