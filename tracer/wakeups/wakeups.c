/* --wakeups: how long after the deadline that it asked for a thread runs again. */
#include "tracer/host/refusal.h"
#include "tracer/wakeups/deadline.h"
#include "tracer/wakeups/inquiry.h"
#include "tracer/wakeups/timerfd.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#define SUSPICIOUS_NS (200 * NS_PER_US)

struct wakeups {
    const struct trace_context *context;
    struct switch_log *log;
    struct inquiry *inquiry; /* NULL while no process is traced */
    size_t process_count;
    int64_t own_timer_slack_ns; /* which a launched command inherits */
};

struct waiting_process {
    bool has_waited; /* the next two are known */
    struct clock_offsets offsets;
    const char *cgroup;
    timerfd_list timers;
};

struct wait {
    int64_t start_ns, end_ns;
    int64_t cpu_wait_ns;
};

struct waiting_thread {
    int schedstat;          /* opened at its first wait */
    int64_t timer_slack_ns; /* as far as it can be followed without privileges */
    int64_t worst_ns;
    int64_t last_deadline_ns, last_woke_ns;
    struct wait last_poll; /* where it woke, if it goes on to read a timerfd */

    /* Of the call in progress. */
    bool is_waiting, has_timeout;
    struct timeout timeout;
    int64_t entered_ns;
    int64_t cpu_wait_at_entry_ns, cpu_wait_at_return_ns;
    int64_t deadline_ns; /* UNMEASURED unless it ended at one */
    bool has_stat;
    struct proc_stat stat;
};

static struct waiting_process *process_state(const struct thread *thread)
{
    return thread->process->observed[OBSERVER_WAKEUPS];
}

static bool sets_timerfd(const struct syscall_info *call)
{
    return call->id == SYSCALL_timerfd_settime || call->id == SYSCALL_timerfd_settime64;
}

static bool needs_call(void *observer UNUSED, const struct syscall_info *call)
{
    return is_timed_wait(call) || sets_timerfd(call) || call->id == SYSCALL_read ||
           call->id == SYSCALL_prctl;
}

static int64_t total_cpu_wait(struct waiting_thread *state, pid_t tid)
{
    if (state->schedstat < 0)
        state->schedstat = proc_open(tid, "schedstat", O_RDONLY);
    struct proc_schedstat schedstat;
    bool known = proc_read_schedstat(state->schedstat, &schedstat);
    return known ? schedstat.cpu_wait_ns : UNMEASURED;
}

static void call_entered(void *observer, struct thread *thread, const struct call *call)
{
    struct wakeups *self = observer;
    struct waiting_thread *state = thread->observed[OBSERVER_WAKEUPS];
    struct waiting_process *process = process_state(thread);
    pid_t tid = thread->identity.tid;
    state->deadline_ns = UNMEASURED;
    state->has_timeout = is_timed_wait(call->info) && call_timeout(tid, call, &state->timeout);
    if (call->info->id == SYSCALL_read)
        state->is_waiting = timerfds_read_entered(&process->timers, tid, call);
    else
        state->is_waiting = state->has_timeout || (is_polling(call->info) && process->timers.count);
    if (!state->is_waiting)
        return;
    if (!process->has_waited) {
        process->has_waited = true;
        process->offsets = read_clock_offsets(tid);
        process->cgroup = self->inquiry ? inquiry_watch_cgroup(self->inquiry, tid) : NULL;
    }
    state->cpu_wait_at_entry_ns = total_cpu_wait(state, tid);
    state->entered_ns = now_ns();
}

static bool deserves_detail(const struct waiting_thread *state, int64_t lateness_ns)
{
    return lateness_ns >= MIN(SUSPICIOUS_NS, state->worst_ns / 2);
}

/* Takes what will change once the thread runs again. */
static void call_returned(void *observer UNUSED, struct thread *thread, const struct call *call,
                          struct span *span UNUSED)
{
    struct waiting_thread *state = thread->observed[OBSERVER_WAKEUPS];
    struct waiting_process *process = process_state(thread);
    pid_t tid = thread->identity.tid;
    if (call->info->id == SYSCALL_read)
        state->deadline_ns = timerfds_read_returned(&process->timers, tid, call);
    else if (state->has_timeout && timed_out(call))
        state->deadline_ns = timeout_deadline(call, &state->timeout, &process->offsets);
    else if (sets_timerfd(call->info) && call->result == 0)
        timerfds_refresh(&process->timers, tid, (int)call->arguments[0]);
    else if (call->info->id == SYSCALL_prctl && call->arguments[0] == PR_SET_TIMERSLACK)
        state->timer_slack_ns = call->arguments[1] ? (int64_t)call->arguments[1] : UNMEASURED;
    if (!state->is_waiting)
        return;
    state->cpu_wait_at_return_ns = total_cpu_wait(state, tid);
    state->has_stat = state->deadline_ns != UNMEASURED &&
                      deserves_detail(state, call->end_ns - state->deadline_ns) &&
                      proc_thread_stat(tid, &state->stat);
}

/* Some of the time in the run queue came before the call began, as the entry stop ended. */
static int64_t cpu_wait_in_call(const struct waiting_thread *state, const struct call *call)
{
    if (state->cpu_wait_at_entry_ns == UNMEASURED || state->cpu_wait_at_return_ns == UNMEASURED)
        return UNMEASURED;
    int64_t before_start_ns = MAX(0, call->start_ns - state->entered_ns);
    return MAX(0, state->cpu_wait_at_return_ns - state->cpu_wait_at_entry_ns - before_start_ns);
}

/* Reading another's takes CAP_SYS_NICE. The kernel gives real-time threads none. */
static int64_t timer_slack(const struct waiting_thread *state, pid_t tid)
{
    if (is_realtime(&state->stat))
        return 0;
    AUTO_FREE char *path = format_text("/proc/%d/timerslack_ns", tid);
    AUTO_FREE char *text = read_whole_file(path);
    return text ? strtoll(text, NULL, 10) : state->timer_slack_ns;
}

static void deliver_in_detail(struct wakeups *self, struct thread *thread, const struct call *call,
                              const struct span *span, const struct wait *wait)
{
    const struct waiting_thread *state = thread->observed[OBSERVER_WAKEUPS];
    int64_t overdue_ns = MAX(0, wait->start_ns - span->start_ns);
    bool is_split = !overdue_ns && wait->cpu_wait_ns != UNMEASURED;
    int64_t cpu_wait_ns = MIN(wait->cpu_wait_ns, span->duration_ns);
    struct late_wakeup wakeup = {
        .process = thread->process->identity,
        .thread = thread->identity,
        .span = *span,
        .detail = {.cpu = state->stat.cpu,
                   .timer_slack_ns = timer_slack(state, thread->identity.tid),
                   .timer_wait_ns = is_split ? span->duration_ns - cpu_wait_ns : UNMEASURED,
                   .cpu_wait_ns = is_split ? cpu_wait_ns : UNMEASURED},
        .stat = state->stat,
        .overdue_ns = overdue_ns,
        .cgroup = process_state(thread)->cgroup,
    };
    if (is_polling(call->info) && !is_realtime(&state->stat))
        wakeup.polling_slack_ns = polling_slack(state->timeout.ns);
    if (span->duration_ns < SUSPICIOUS_NS || !self->inquiry) {
        deliver_wakeup(&self->context->sink, &wakeup, NULL);
        return;
    }
    if (self->log)
        wakeup.seen = switch_log_who_ran(self->log, state->stat.cpu, span->start_ns, wait->end_ns);
    inquiry_submit(self->inquiry, wakeup);
}

/* A deadline that has passed is mostly a way to ask for no wait at all. It is a missed one when it
 * comes from a timer, or is the next beat of a thread that sleeps until set times. */
static bool is_missed_beat(const struct waiting_thread *state, const struct call *call)
{
    if (call->info->id == SYSCALL_read)
        return true;
    return is_sleep(call->info) && state->last_deadline_ns &&
           state->deadline_ns > state->last_deadline_ns;
}

static void deliver(struct wakeups *self, struct thread *thread, const struct call *call,
                    const struct wait *wait, uint32_t weight, bool in_detail)
{
    struct waiting_thread *state = thread->observed[OBSERVER_WAKEUPS];
    struct span span = {
        .kind = SPAN_WAKEUP,
        .operation = call->info->name,
        .start_ns = state->deadline_ns,
        .duration_ns = MAX(0, wait->end_ns - state->deadline_ns),
        .cpu_ns = UNMEASURED,
        .wait_class = WAIT_BLOCKED,
        .weight = weight,
    };
    if (in_detail && state->has_stat)
        deliver_in_detail(self, thread, call, &span, wait);
    else
        emit(&self->context->sink, &(struct event){.kind = EVENT_SPAN,
                                                   .process = &thread->process->identity,
                                                   .thread = &thread->identity,
                                                   .span = &span});
    state->worst_ns = MAX(state->worst_ns, span.duration_ns);
    state->last_deadline_ns = state->deadline_ns;
    state->last_woke_ns = wait->end_ns;
}

static void call_finished(void *observer, struct thread *thread, const struct call *call,
                          struct span *span)
{
    struct waiting_thread *state = thread->observed[OBSERVER_WAKEUPS];
    if (!state->is_waiting || span->unfinished)
        return;
    int64_t deadline_ns = state->deadline_ns;
    struct wait wait = {call->start_ns, call->end_ns, cpu_wait_in_call(state, call)};
    const struct wait *poll = &state->last_poll;
    if (deadline_ns == UNMEASURED) {
        if (is_polling(call->info))
            state->last_poll = wait;
    } else if (deadline_ns >= call->start_ns) {
        deliver(observer, thread, call, &wait, span->weight, true);
    } else if (poll->start_ns <= deadline_ns && deadline_ns <= poll->end_ns &&
               call->info->id == SYSCALL_read) {
        deliver(observer, thread, call, poll, span->weight, true);
    } else if (is_missed_beat(state, call)) {
        /* Beats missed while catching up share the cause of the first, and would bury it. */
        deliver(observer, thread, call, &wait, span->weight, deadline_ns > state->last_woke_ns);
    }
}

static void thread_started(void *observer, struct thread *thread, const struct origin *origin)
{
    const struct wakeups *self = observer;
    struct waiting_thread *state = NEW(struct waiting_thread);
    state->schedstat = -1;
    state->timer_slack_ns = UNMEASURED;
    if (origin->kind == ORIGIN_LAUNCHED) {
        state->timer_slack_ns = self->own_timer_slack_ns;
    } else if (origin->creator && origin->creator->observed[OBSERVER_WAKEUPS]) {
        const struct waiting_thread *creator = origin->creator->observed[OBSERVER_WAKEUPS];
        state->timer_slack_ns = creator->timer_slack_ns;
    }
    thread->observed[OBSERVER_WAKEUPS] = state;
}

static void close_schedstat(void *observer UNUSED, struct thread *thread)
{
    struct waiting_thread *state = thread->observed[OBSERVER_WAKEUPS];
    close_at_scope_end(&state->schedstat);
    state->schedstat = -1;
}

static void thread_ended(void *observer, struct thread *thread)
{
    close_schedstat(observer, thread);
    free(thread->observed[OBSERVER_WAKEUPS]);
}

static void start_inquiry(struct wakeups *self)
{
    self->log = switch_log_open();
    if (!self->log) {
        AUTO_FREE char *cause = explain_cpu_wide_refusal(errno);
        emit_caveat(self->context, NULL,
                    "suspects are inferred from /proc, as the tasks on a CPU cannot be seen: %s",
                    cause);
    }
    self->inquiry = inquiry_start(self->context->sink, self->log);
    if (!self->inquiry)
        emit_caveat(self->context, NULL,
                    "late wake-ups have no suspects, as lattrace cannot start a thread; raise the "
                    "limit with ulimit -u");
}

static void process_started(void *observer, struct process *process,
                            const struct origin *origin UNUSED)
{
    struct wakeups *self = observer;
    if (self->process_count++ == 0)
        start_inquiry(self);
    process->observed[OBSERVER_WAKEUPS] = NEW(struct waiting_process);
}

static void process_ended(void *observer, struct process *process)
{
    struct wakeups *self = observer;
    struct waiting_process *state = process->observed[OBSERVER_WAKEUPS];
    free(state->timers.items);
    free(state);
    if (--self->process_count > 0)
        return;
    if (self->inquiry)
        inquiry_end(self->inquiry);
    self->inquiry = NULL;
    switch_log_close(self->log);
}

static void flush(void *observer)
{
    struct wakeups *self = observer;
    if (self->inquiry)
        inquiry_flush(self->inquiry);
}

static void *open_wakeups(const struct trace_context *context, char **error UNUSED)
{
    if (!context->options->wakeups)
        return NULL;
    struct wakeups *self = NEW(struct wakeups);
    self->context = context;
    self->own_timer_slack_ns = prctl(PR_GET_TIMERSLACK);
    return self;
}

const struct observer wakeups_observer = {
    .open = open_wakeups,
    .close = free,
    .needs_call = needs_call,
    .process_started = process_started,
    .thread_started = thread_started,
    .image_replaced = close_schedstat, /* its tid may have changed */
    .thread_ended = thread_ended,
    .process_ended = process_ended,
    .call_entered = call_entered,
    .call_returned = call_returned,
    .call_finished = call_finished,
    .flush = flush,
};
