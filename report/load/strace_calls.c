#include "report/load/strace_calls.h"

#include "report/load/strace_arguments.h"

#include <errno.h>

/* Stands for an errno name that this version does not know. */
enum { UNKNOWN_ERROR = 4095 };

/* Enough for two paths. What a longer call has beyond that is data. */
enum { MAX_PENDING_BYTES = 16 << 10 };

static bool is_selected(const struct call_joiner *joiner, const struct syscall_info *call)
{
    return !joiner->selection || selection_has(joiner->selection, call);
}

static void deliver(struct call_joiner *joiner, struct logged_thread *thread,
                    const struct logged_call *call, struct span *span)
{
    span->operation = call->info->name;
    span->cpu_ns = UNMEASURED;
    interpret_call(&joiner->interpreter, &thread->history, call, span);
    if (!is_selected(joiner, call->info))
        return;
    char *arguments = span->duration_ns >= joiner->decode_from_ns
                          ? arguments_without_data(call->info, call->arguments)
                          : NULL;
    span->arguments = arguments;
    emit(&joiner->tasks.sink, &(struct event){.kind = EVENT_SPAN,
                                              .process = &thread->process->identity,
                                              .thread = &thread->identity,
                                              .span = span});
    span->arguments = NULL;
    free(arguments);
}

static void deliver_pending(struct call_joiner *joiner, struct logged_thread *thread,
                            struct pending_call *pending, struct span *span)
{
    struct logged_call call = {.info = pending->info,
                               .arguments = line_buffer_text(&pending->arguments)};
    span->start_ns = pending->start_ns;
    pending->info = NULL;
    deliver(joiner, thread, &call, span);
}

static void append_arguments(struct pending_call *pending, struct slice more)
{
    line_buffer_add(&pending->arguments, more.start ?: "",
                    MIN(slice_size(more), MAX_PENDING_BYTES - pending->arguments.size));
}

static void set_pending(struct pending_call *pending, const struct logged_call *call,
                        int64_t start_ns)
{
    pending->info = call->info;
    pending->start_ns = start_ns;
    pending->arguments.size = 0;
    append_arguments(pending, call->arguments);
}

/* A handler ran, and the program saw the interruption. */
static void fail_interrupted(struct call_joiner *joiner, struct logged_thread *thread)
{
    struct span span = {
        .duration_ns = thread->interrupted.elapsed_ns, .result = -EINTR, .error = EINTR};
    if (thread->interrupted.info)
        deliver_pending(joiner, thread, &thread->interrupted, &span);
}

static bool restarts(const struct pending_call *interrupted, const struct syscall_info *call)
{
    return interrupted->info &&
           (interrupted->needs_restart_syscall ? call->id == SYSCALL_restart_syscall
                                               : call == interrupted->info);
}

/* After attaching, strace guesses what is being restarted, and often says "read". */
static const struct syscall_info *guess_restarted(const struct logged_call *call)
{
    struct slice rest = call->arguments, name;
    char text[32] = "";
    if (take_prefix(&rest, "<... resuming interrupted ") && take_until(&rest, ' ', &name))
        append_unescaped(text, sizeof text, name);
    const struct syscall_info *guess = syscall_by_name(text);
    enum wait_rule rule = guess ? guess->wait_rule : RULE_WORK;
    return rule == RULE_POLL || rule == RULE_SLEEP || rule == RULE_FUTEX ? guess : call->info;
}

static int read_errno(struct slice name)
{
    uint64_t number;
    if (!slice_size(name))
        return 0;
    if (take_digits(&name, 10, 3, &number))
        return (int)number;
    char text[32] = "";
    append_unescaped(text, sizeof text, name);
    int error = errno_by_name(text);
    return error ? error : UNKNOWN_ERROR;
}

static void update_tasks(struct call_joiner *joiner, struct logged_thread *thread,
                         const struct logged_call *call, int64_t result)
{
    struct logged_tasks *tasks = &joiner->tasks;
    enum syscall_id id = call->info->id;
    if ((id == SYSCALL_execve || id == SYSCALL_execveat) && result == 0)
        tasks_name_after_exec(tasks, thread, call);

    bool gives_own_tid = id == SYSCALL_set_tid_address || id == SYSCALL_gettid;
    if (!(creates_task(call->info) || gives_own_tid) || result <= 0 || result > INT_MAX ||
        tasks_find(tasks, (pid_t)result))
        return;
    if (gives_own_tid && !thread->key)
        tasks_renumber(tasks, thread, (pid_t)result);
    else if (!gives_own_tid && !thread->child_found)
        tasks_add(tasks, (pid_t)result, thread, creates_thread(call->arguments));
}

static void set_outcome(struct span *span, const struct syscall_info *call,
                        const struct strace_line *line)
{
    span->error = call->traits & TRAIT_RESTORES_REGISTERS ? 0 : read_errno(line->error);
    span->result = span->error ? -span->error : line->result;
    if (call->traits & TRAIT_RETURNS_BYTES)
        span->bytes = MIN(MAX(line->result, 0), INT_MAX);
}

static void finish(struct call_joiner *joiner, struct logged_thread *thread,
                   struct logged_call call, int64_t start_ns, const struct strace_line *line)
{
    struct span span = {.start_ns = start_ns, .duration_ns = line->duration_ns};
    thread->clock_ns = MIN(start_ns + line->duration_ns, INT64_MAX / 2);
    thread->history.children_traced = joiner->follows_children;
    joiner->end_ns = MAX(joiner->end_ns, thread->clock_ns);
    joiner->calls++;

    struct pending_call *interrupted = &thread->interrupted;
    bool restarted = restarts(interrupted, call.info);
    if (restarted) {
        span.start_ns = interrupted->start_ns;
        span.duration_ns = MIN(span.duration_ns + interrupted->elapsed_ns, INT64_MAX / 4);
    } else if (line->ending == ENDING_RESTART || call.info == interrupted->info ||
               ((call.info->traits & TRAIT_RESTORES_REGISTERS) &&
                slice_starts(line->error, "EINTR"))) {
        fail_interrupted(joiner, thread);
    }

    if (line->ending == ENDING_RESTART) {
        if (!restarted)
            set_pending(interrupted, &call, start_ns);
        interrupted->elapsed_ns = span.duration_ns;
        interrupted->needs_restart_syscall = slice_starts(line->error, "ERESTART_RESTARTBLOCK");
        return;
    }
    if (restarted) {
        call.info = interrupted->info;
        if (interrupted->needs_restart_syscall)
            call.arguments = line_buffer_text(&interrupted->arguments);
        interrupted->info = NULL;
    } else if (call.info->id == SYSCALL_restart_syscall) {
        call = (struct logged_call){.info = guess_restarted(&call)};
        span.partial = true;
    }
    call.result_link = line->result_link;
    set_outcome(&span, call.info, line);
    deliver(joiner, thread, &call, &span);
    update_tasks(joiner, thread, &call, line->result);
}

static void deliver_partial(struct call_joiner *joiner, struct logged_thread *thread,
                            struct pending_call *pending, int64_t elapsed_ns, bool is_alive)
{
    const struct syscall_info *call = pending->info;
    if (!call || (call->traits & TRAIT_NEVER_RETURNS)) {
        pending->info = NULL;
        return;
    }
    struct span span = {.duration_ns = elapsed_ns, .partial = true, .unfinished = true};
    deliver_pending(joiner, thread, pending, &span);
    if (!is_alive || !is_selected(joiner, call))
        return;
    struct in_flight in_flight = {.operation = call->name,
                                  .target = span.target,
                                  .elapsed_ns = elapsed_ns,
                                  .slept_before_ns = UNMEASURED,
                                  .wait_class = span.wait_class};
    emit(&joiner->tasks.sink, &(struct event){.kind = EVENT_IN_FLIGHT,
                                              .process = &thread->process->identity,
                                              .thread = &thread->identity,
                                              .in_flight = &in_flight});
}

static void abandon_unfinished(struct call_joiner *joiner, struct logged_thread *thread,
                               int64_t now_ns, bool is_alive)
{
    struct pending_call *pending = &thread->unfinished;
    tasks_set_cloning(&joiner->tasks, thread, false);
    if (pending->info && restarts(&thread->interrupted, pending->info)) {
        pending->info = NULL;
        pending = &thread->interrupted;
    }
    if (pending->info)
        deliver_partial(joiner, thread, pending, MAX(now_ns - pending->start_ns, 0), is_alive);
}

void joiner_abandon(struct call_joiner *joiner, struct logged_thread *thread, int64_t now_ns,
                    bool is_alive)
{
    abandon_unfinished(joiner, thread, now_ns, is_alive);
    deliver_partial(joiner, thread, &thread->interrupted, thread->interrupted.elapsed_ns, false);
}

static bool has_returned(const struct strace_line *line)
{
    return line->ending == ENDING_RESULT || line->ending == ENDING_RESTART;
}

void joiner_begin(struct call_joiner *joiner, struct logged_thread *thread,
                  const struct syscall_info *info, const struct strace_line *line, int64_t now_ns)
{
    /* Its end is missing from the log, so its length is unknown. */
    if (thread->unfinished.info)
        abandon_unfinished(joiner, thread, 0, false);

    struct logged_call call = {.info = info, .arguments = line->arguments};
    if (line->kind == LINE_RESUMED) {
        call.arguments = (struct slice){0};
        now_ns -= MAX(line->duration_ns, 0);
    }
    int64_t start_ns = MAX(now_ns, thread->clock_ns);
    thread->child_found = false;
    if (has_returned(line)) {
        finish(joiner, thread, call, start_ns, line);
        return;
    }
    set_pending(&thread->unfinished, &call, start_ns);
    tasks_set_cloning(&joiner->tasks, thread, creates_task(info));
}

void joiner_continue(struct call_joiner *joiner, struct logged_thread *thread,
                     const struct strace_line *line, int64_t now_ns)
{
    struct pending_call *pending = &thread->unfinished;
    append_arguments(pending, line->arguments);
    if (line->ending == ENDING_EXITED)
        abandon_unfinished(joiner, thread, now_ns, false);
    if (!has_returned(line))
        return;
    struct logged_call call = {.info = pending->info,
                               .arguments = line_buffer_text(&pending->arguments)};
    pending->info = NULL;
    tasks_set_cloning(&joiner->tasks, thread, false);
    finish(joiner, thread, call, pending->start_ns, line);
}
