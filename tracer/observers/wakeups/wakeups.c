/* --wakeups: how long after the deadline that it asked for a thread runs again. */
#include "tracer/core/emit.h"
#include "tracer/observers/wakeups/cause_worker.h"
#include "tracer/observers/wakeups/waits.h"
#include "tracer/os/perf_ring.h"
#include "tracer/os/refusal.h"

#include <errno.h>
#include <sched.h>
#include <sys/prctl.h>

#define CGROUP_LIFETIME_NS NS_PER_S

struct wakeups {
    struct trace *trace;
    struct switch_log *log;
    struct cause_worker *worker; /* NULL while no process is traced */
    size_t process_count;
    int64_t own_timer_slack_ns; /* which a launched command inherits */
    bool met_realtime_thread;
};

struct process_wakeups {
    struct process_waits waits;
    const char *cgroup;
    int64_t cgroup_read_ns;
};

struct thread_wakeups {
    struct thread_waits waits;
};

static struct thread_wakeups *state_of(const struct thread *thread)
{
    return thread->observed[OBSERVER_WAKEUPS];
}

static bool needs_call(void *observer UNUSED, const struct syscall_info *call)
{
    return waits_need_call(call);
}

static bool needs_thread(void *observer UNUSED, struct thread *thread, const struct call *call)
{
    return waits_call_entered(&state_of(thread)->waits, call);
}

/* Reread periodically, as a process can be moved to another cgroup at any time. */
static const char *cgroup_of(struct wakeups *self, const struct thread *thread)
{
    struct process_wakeups *process = thread->process->observed[OBSERVER_WAKEUPS];
    int64_t now = now_ns();
    if (self->worker && now - process->cgroup_read_ns > CGROUP_LIFETIME_NS) {
        process->cgroup_read_ns = now;
        process->cgroup = cause_worker_watch_cgroup(self->worker, thread->identity.tid);
    }
    return process->cgroup;
}

/* At each stop a real-time tracee waits for the tracer thread, and so for any ordinary task that
 * delays that. Taking the lowest real-time priority, if permitted, ends this priority inversion. */
static void avoid_priority_inversion(struct wakeups *self, const struct thread *thread)
{
    if (self->met_realtime_thread || self->trace->options->calls)
        return;
    int policy = sched_getscheduler(thread->identity.tid) & ~SCHED_RESET_ON_FORK;
    self->met_realtime_thread = is_realtime(policy);
    if (self->met_realtime_thread && sched_getscheduler(0) == SCHED_OTHER)
        sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK,
                           &(struct sched_param){.sched_priority = 1});
}

static void call_entered(void *observer, struct thread *thread, const struct call *call)
{
    struct wakeups *self = observer;
    if (waits_call_entered(&state_of(thread)->waits, call)) {
        avoid_priority_inversion(self, thread);
        /* Throttling is a difference, so its first reading must come before the wait. */
        cgroup_of(self, thread);
    }
}

static void call_returned(void *observer UNUSED, struct thread *thread, const struct call *call,
                          struct span *span UNUSED)
{
    waits_call_returned(&state_of(thread)->waits, call);
}

static void call_finished(void *observer, struct thread *thread, const struct call *call,
                          struct span *span)
{
    struct wakeups *self = observer;
    struct late_wakeup wakeup;
    if (span->unfinished || !waits_call_finished(&state_of(thread)->waits, call, &wakeup))
        return;
    if (!wakeup.has_detail || wakeup.span.duration_ns < SUSPICIOUS_NS || !self->worker) {
        deliver_wakeup(&self->trace->sink, &wakeup, NULL);
        return;
    }
    wakeup.cgroup = cgroup_of(self, thread);
    if (self->log)
        wakeup.ran_instead = switch_log_who_ran(self->log, wakeup.detail.cpu, wakeup.span.start_ns,
                                                wakeup.span.start_ns + wakeup.span.duration_ns);
    cause_worker_submit(self->worker, wakeup);
}

static int64_t inherited_timer_slack(const struct wakeups *self, const struct origin *origin)
{
    if (origin->kind == ORIGIN_LAUNCHED)
        return self->own_timer_slack_ns;
    const struct thread_wakeups *creator = origin->creator ? state_of(origin->creator) : NULL;
    return creator ? creator->waits.timer_slack_ns : UNMEASURED;
}

static void thread_started(void *observer, struct thread *thread, const struct origin *origin)
{
    struct process_wakeups *process = thread->process->observed[OBSERVER_WAKEUPS];
    struct thread_wakeups *state = NEW(struct thread_wakeups);
    state->waits = (struct thread_waits){.thread = thread,
                                         .process = &process->waits,
                                         .schedstat = -1,
                                         .cpu_wait_at_last_end_ns = UNMEASURED,
                                         .timer_slack_ns = inherited_timer_slack(observer, origin)};
    thread->observed[OBSERVER_WAKEUPS] = state;
}

/* Its tid, its descriptors and its time namespace may all have changed. */
static void image_replaced(void *observer UNUSED, struct thread *thread)
{
    struct thread_wakeups *state = state_of(thread);
    waits_close_files(&state->waits);
    state->waits.process->knows_offsets = false;
    state->waits.process->timers.count = 0;
}

static void thread_ended(void *observer UNUSED, struct thread *thread)
{
    struct thread_wakeups *state = state_of(thread);
    waits_close_files(&state->waits);
    free(state);
    thread->observed[OBSERVER_WAKEUPS] = NULL;
}

static void explain_missing_log(const struct wakeups *self, int error)
{
    AUTO_FREE char *cause = explain_cpu_wide_refusal(error);
    emit_caveat(self->trace, NULL,
                "suspects are inferred from /proc, as the tasks on a CPU cannot be seen: %s",
                cause);
    struct perf_event_attr switches = {.config = PERF_COUNT_SW_DUMMY, .context_switch = 1};
    AUTO_CLOSE int own_switches = perf_open_software(&switches, 0, -1);
    if (own_switches < 0)
        emit_caveat(self->trace, NULL,
                    "without perf events, the wait for the timer includes the wait for lattrace");
}

static void start_worker(struct wakeups *self)
{
    self->log = switch_log_open();
    if (!self->log)
        explain_missing_log(self, errno);
    self->worker = cause_worker_start(self->trace->sink, self->log);
    if (!self->worker)
        emit_caveat(self->trace, NULL,
                    "late wake-ups have no suspects, as lattrace cannot start a thread; raise the "
                    "limit with ulimit -u");
    if (self->trace->options->budget > 0)
        emit_caveat(self->trace, NULL,
                    "wake-ups are missed while --budget lets a thread run free, and not estimated");
}

static void process_started(void *observer, struct process *process,
                            const struct origin *origin UNUSED)
{
    struct wakeups *self = observer;
    if (self->process_count++ == 0)
        start_worker(self);
    process->observed[OBSERVER_WAKEUPS] = NEW(struct process_wakeups);
}

static void process_ended(void *observer, struct process *process)
{
    struct wakeups *self = observer;
    struct process_wakeups *state = process->observed[OBSERVER_WAKEUPS];
    free(state->waits.timers.items);
    free(state);
    if (--self->process_count > 0)
        return;
    if (self->worker)
        cause_worker_stop(self->worker);
    else
        switch_log_close(self->log);
    self->worker = NULL;
}

static void flush(void *observer)
{
    struct wakeups *self = observer;
    if (self->worker)
        cause_worker_flush(self->worker);
}

static void *open_wakeups(struct trace *trace, char **error)
{
    if (!trace->options->wakeups)
        return NULL;
    if (trace->options->in_process) {
        *error = copy_text("--wakeups reads each deadline at a stop, and --inline makes none; "
                           "leave out one of them");
        return NULL;
    }
    struct wakeups *self = NEW(struct wakeups);
    self->trace = trace;
    self->own_timer_slack_ns = prctl(PR_GET_TIMERSLACK);
    return self;
}

const struct observer wakeups_observer = {
    .tasks = {.open = open_wakeups,
              .close = free,
              .process_started = process_started,
              .thread_started = thread_started,
              .image_replaced = image_replaced,
              .thread_ended = thread_ended,
              .process_ended = process_ended,
              .flush = flush},
    .needs_call = needs_call,
    .needs_thread = needs_thread,
    .call_entered = call_entered,
    .call_returned = call_returned,
    .call_finished = call_finished,
};
