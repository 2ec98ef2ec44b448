#include "tracer/observers/targets/now.h"

#include "base/clock.h"
#include "tracer/observers/targets/inspector.h"
#include "tracer/os/family.h"

#include <errno.h>
#include <string.h>

#define SEARCH_PATIENCE_NS (2 * NS_PER_S)

struct survey {
    struct inspector inspector;
    struct event_sink sink;
    struct process_identity process;
    enum abi abi;
    bool may_read_calls;
};

static void deliver(const struct survey *survey, const struct thread_identity *thread,
                    const struct in_flight *in_flight)
{
    emit(&survey->sink, &(struct event){.kind = EVENT_IN_FLIGHT,
                                        .process = &survey->process,
                                        .thread = thread,
                                        .in_flight = in_flight});
}

static void report_call(struct survey *survey, const struct thread_identity *thread,
                        const struct proc_syscall *raw, struct in_flight in_flight)
{
    struct call call = {.info = proc_identify_call(thread->tid, survey->abi, raw),
                        .abi = survey->abi,
                        .number = raw->number,
                        .began_untraced = true};
    memcpy(call.arguments, raw->arguments, sizeof call.arguments);
    struct look look =
        inspector_look(&survey->inspector, survey->process.pid, thread->tid, now_ns());
    look.may_borrow = true;
    struct thread_notes lasting = {0};
    struct notes *notes = notes_new(&lasting);
    notes_capture(notes, &look, &call);
    in_flight.operation = call.info->name;
    inspect_in_flight(&survey->inspector, notes, &look, &call, thread->name, &in_flight);
    deliver(survey, thread, &in_flight);
    notes_free(notes);
    free(lasting.epoll.watches.items);
}

/* With no call to show, the kernel function that it sleeps in is the best clue. */
static void report_state(const struct survey *survey, const struct thread_identity *thread,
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
    deliver(survey, thread, &in_flight);
}

static void report_thread(struct survey *survey, pid_t tid)
{
    struct proc_stat stat;
    if (!proc_thread_stat(tid, &stat))
        return;
    struct thread_identity thread = {.tid = tid};
    memcpy(thread.name, stat.name, sizeof thread.name);
    struct sleep_mark mark = read_sleep_mark(tid);
    struct in_flight in_flight = {.slept_before_ns =
                                      slept_until(survey->inspector.clocks, mark, now_ns())};
    struct proc_syscall raw;
    bool may_be_in_call = survey->may_read_calls && !stat.kernel_thread && strchr("SD", stat.state);
    if (may_be_in_call && proc_syscall(tid, &raw))
        report_call(survey, &thread, &raw, in_flight);
    else if (!may_be_in_call || proc_thread_stat(tid, &stat)) /* it may have woken */
        report_state(survey, &thread, stat.state, in_flight);
}

static void warn(const struct survey *survey, char *text)
{
    emit(&survey->sink, &(struct event){.kind = EVENT_WARNING, .text = text});
    free(text);
}

static bool report_process(struct survey *survey, pid_t pid)
{
    struct proc_stat stat;
    if (!proc_process_stat(pid, &stat))
        return false;
    survey->process = (struct process_identity){
        .serial = survey->process.serial + 1, .pid = pid, .ppid = stat.ppid};
    survey->abi = proc_abi(pid);
    proc_name_process(&survey->process);
    emit(&survey->sink, &(struct event){.kind = EVENT_PROCESS_NAMED, .process = &survey->process});

    AUTO_FREE char *probe = proc_read(pid, "syscall");
    survey->may_read_calls = probe || (errno != EACCES && errno != EPERM) || stat.state == 'Z';
    if (!survey->may_read_calls && !stat.kernel_thread)
        warn(survey, format_text("process %d shows its calls only to those who may trace it; "
                                 "run as root, or see --doctor",
                                 pid));
    pid_list threads = proc_list_threads(pid);
    ARRAY_FOREACH (tid, &threads)
        report_thread(survey, *tid);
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

    struct survey survey = {.inspector = inspector_new(options->follow, SEARCH_PATIENCE_NS),
                            .sink = sink};
    ARRAY_FOREACH (pid, &pids)
        inspector_add_process(&survey.inspector, *pid);
    for (size_t index = 0; index < pids.count; index++) {
        if (report_process(&survey, pids.items[index]) || index >= named)
            continue;
        if (error)
            warn(&survey, error);
        error = format_text("no process %d: it has ended, or /proc hides it", pids.items[index]);
    }
    if (error && survey.process.serial) {
        warn(&survey, error);
        error = NULL;
    }
    inspector_free(&survey.inspector);
    free(pids.items);
    return error;
}
