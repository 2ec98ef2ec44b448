#include "tracer/observers/targets/now.h"

#include "base/clock.h"
#include "tracer/observers/targets/target_caches.h"
#include "tracer/os/family.h"

#include <errno.h>
#include <string.h>

#define SEARCH_TIMEOUT_NS (2 * NS_PER_S)

struct now_report {
    struct target_caches caches;
    struct event_sink sink;
    struct process_identity process;
    enum abi abi;
    bool may_read_calls;
};

static void deliver(const struct now_report *report, const struct thread_identity *thread,
                    const struct in_flight *in_flight)
{
    emit(&report->sink, &(struct event){.kind = EVENT_IN_FLIGHT,
                                        .process = &report->process,
                                        .thread = thread,
                                        .in_flight = in_flight});
}

static void report_call(struct now_report *report, const struct thread_identity *thread,
                        struct call call, struct in_flight in_flight)
{
    call.began_untraced = true;
    struct fd_context ctx =
        fd_context_new(&report->caches, report->process.pid, thread->tid, now_ns());
    ctx.may_borrow = true;
    struct thread_history history = {0};
    struct call_state *state = call_state_new(&history);
    call_state_capture(state, &ctx, &call);
    in_flight.operation = call.info->name;
    describe_in_flight(&report->caches, state, &ctx, &call, thread->name, &in_flight);
    deliver(report, thread, &in_flight);
    call_state_free(state);
    free(history.epoll.fds.items);
}

/* With no call to show, wchan is the best clue. */
static void report_state(const struct now_report *report, const struct thread_identity *thread,
                         char state, struct in_flight in_flight)
{
    AUTO_FREE char *function = NULL;
    if (state == 'T' || state == 't') {
        in_flight.operation = "(stopped)";
        in_flight.wait_class = WAIT_BLOCKED;
    } else if (state == 'Z' || state == 'X') {
        in_flight.operation = "(exited)";
        in_flight.wait_class = WAIT_IDLE;
    } else if (state == 'R') {
        in_flight.operation = "(running)";
    } else {
        in_flight.operation = state == 'D' ? "(uninterruptible)" : "(asleep)";
        in_flight.wait_class = state == 'D' ? WAIT_BLOCKED : WAIT_UNCLEAR;
        function = proc_read(thread->tid, "wchan");
        in_flight.target = function && function[0] != '0' ? function : NULL;
    }
    deliver(report, thread, &in_flight);
}

static void report_thread(struct now_report *report, pid_t tid)
{
    struct proc_stat stat;
    if (!proc_thread_stat(tid, &stat))
        return;
    struct thread_identity thread = {.tid = tid};
    memcpy(thread.name, stat.name, sizeof thread.name);
    struct last_run last_run = read_last_run(tid);
    struct in_flight in_flight = {.slept_before_ns = slept_until(last_run, now_ns())};
    struct call call;
    bool may_be_in_call = report->may_read_calls && !stat.kernel_thread && strchr("SD", stat.state);
    if (may_be_in_call && call_from_proc(tid, report->abi, &call))
        report_call(report, &thread, call, in_flight);
    else if (!may_be_in_call || proc_thread_stat(tid, &stat)) /* it may have woken */
        report_state(report, &thread, stat.state, in_flight);
}

static void warn(const struct now_report *report, char *text)
{
    emit(&report->sink, &(struct event){.kind = EVENT_WARNING, .text = text});
    free(text);
}

static bool report_process(struct now_report *report, pid_t pid)
{
    struct proc_stat stat;
    if (!proc_process_stat(pid, &stat))
        return false;
    report->process = (struct process_identity){
        .serial = report->process.serial + 1, .pid = pid, .ppid = stat.ppid};
    report->abi = proc_abi(pid);
    proc_name_process(&report->process);
    emit(&report->sink, &(struct event){.kind = EVENT_PROCESS_NAMED, .process = &report->process});

    AUTO_FREE char *syscall_file = proc_read(pid, "syscall");
    report->may_read_calls =
        syscall_file || (errno != EACCES && errno != EPERM) || stat.state == 'Z';
    if (!report->may_read_calls && !stat.kernel_thread)
        warn(report, format_text("process %d shows its calls only to those who may trace it; "
                                 "run as root, or see --doctor",
                                 pid));
    pid_list threads = proc_list_threads(pid);
    ARRAY_FOREACH (tid, &threads)
        report_thread(report, *tid);
    free(threads.items);
    return true;
}

char *report_threads_now(const struct trace_options *options, struct event_sink sink)
{
    pid_list pids = {0};
    char *error = find_named_processes(options, &pids);
    if (error) {
        free(pids.items);
        return error;
    }
    size_t named = pids.count;
    if (options->follow)
        find_descendants(&pids);

    struct now_report report = {.caches = target_caches_new(options->follow, SEARCH_TIMEOUT_NS),
                                .sink = sink};
    ARRAY_FOREACH (pid, &pids)
        target_caches_add_process(&report.caches, *pid);
    for (size_t index = 0; index < pids.count; index++) {
        if (report_process(&report, pids.items[index]) || index >= named)
            continue;
        if (error)
            warn(&report, error);
        error = format_text("no process %d: it has ended, or /proc hides it", pids.items[index]);
    }
    if (error && report.process.serial) {
        warn(&report, error);
        error = NULL;
    }
    target_caches_free(&report.caches);
    free(pids.items);
    return error;
}
