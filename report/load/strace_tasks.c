#include "report/load/strace_tasks.h"

#include "report/load/strace_arguments.h"

static void free_thread(void *entry)
{
    struct logged_thread *thread = entry;
    if (--thread->process->threads == 0)
        free(thread->process);
    free(thread->unfinished.arguments.bytes);
    free(thread->interrupted.arguments.bytes);
    free(thread);
}

void tasks_init(struct logged_tasks *tasks, struct event_sink sink)
{
    *tasks = (struct logged_tasks){.sink = sink, .threads = lookup_by_id_new(free_thread)};
}

void tasks_clear(struct logged_tasks *tasks)
{
    hash_free(tasks->threads);
}

struct logged_thread *tasks_find(const struct logged_tasks *tasks, pid_t tid)
{
    return lookup_id(tasks->threads, tid);
}

static struct logged_process *new_process(struct logged_tasks *tasks, pid_t pid,
                                          const struct logged_process *parent)
{
    struct logged_process *process = NEW(struct logged_process);
    if (parent) {
        process->identity = parent->identity;
        process->identity.ppid = parent->identity.pid;
    } else {
        process->identity = (struct process_identity){.name = "(unnamed)"};
    }
    process->identity.serial = ++tasks->next_serial;
    process->identity.pid = pid;
    return process;
}

struct logged_thread *tasks_add(struct logged_tasks *tasks, pid_t tid,
                                const struct logged_thread *creator, bool is_thread)
{
    struct logged_thread *thread = NEW(struct logged_thread);
    thread->process = creator && is_thread
                          ? creator->process
                          : new_process(tasks, tid, creator ? creator->process : NULL);
    thread->process->threads++;
    thread->key = thread->identity.tid = tid;
    memcpy(thread->identity.name, thread->process->identity.name, TASK_NAME_SIZE);
    thread->clock_ns = creator ? creator->clock_ns : 0;
    return lookup_add(tasks->threads, thread);
}

static void emit_process_event(const struct logged_tasks *tasks,
                               const struct logged_process *process, enum event_kind kind)
{
    if (process->announced)
        emit(&tasks->sink, &(struct event){.kind = kind, .process = &process->identity});
}

void tasks_mark_seen(struct logged_tasks *tasks, struct logged_thread *thread)
{
    if (thread->seen)
        return;
    thread->seen = true;
    LIST_INSERT_HEAD(&tasks->seen, thread, in_seen);

    struct logged_process *process = thread->process;
    if (process->announced)
        return;
    process->announced = true;
    emit_process_event(tasks, process, EVENT_PROCESS_NAMED);
    struct method method = {
        .engine = "strace", .clock = "the clock at its stops", .resolution_ns = 1000};
    emit(&tasks->sink,
         &(struct event){.kind = EVENT_METHOD, .process = &process->identity, .method = &method});
}

void tasks_remove(struct logged_tasks *tasks, struct logged_thread *thread)
{
    tasks_set_cloning(tasks, thread, false);
    if (thread->seen)
        LIST_REMOVE(thread, in_seen);
    if (thread->process->threads == 1)
        emit_process_event(tasks, thread->process, EVENT_PROCESS_ENDED);
    free_thread(hash_remove(tasks->threads, thread));
}

void tasks_renumber(struct logged_tasks *tasks, struct logged_thread *thread, pid_t tid)
{
    hash_remove(tasks->threads, thread);
    thread->key = thread->identity.tid = tid;
    lookup_add(tasks->threads, thread);
    if (!thread->process->identity.pid) {
        thread->process->identity.pid = tid;
        emit_process_event(tasks, thread->process, EVENT_PROCESS_NAMED);
    }
}

void tasks_set_cloning(struct logged_tasks *tasks, struct logged_thread *thread, bool cloning)
{
    if (cloning && !thread->cloning)
        LIST_INSERT_HEAD(&tasks->cloning, thread, in_cloning);
    else if (!cloning && thread->cloning)
        LIST_REMOVE(thread, in_cloning);
    thread->cloning = cloning;
}

void tasks_name_thread(struct logged_tasks *tasks, struct logged_thread *thread, struct slice name)
{
    *thread->identity.name = '\0';
    append_unescaped(thread->identity.name, TASK_NAME_SIZE, name);
    struct process_identity *process = &thread->process->identity;
    if (thread->identity.tid == process->pid && strcmp(process->name, thread->identity.name) != 0) {
        memcpy(process->name, thread->identity.name, TASK_NAME_SIZE);
        emit_process_event(tasks, thread->process, EVENT_PROCESS_NAMED);
    }
}

static void read_title(struct slice words, char title[TITLE_SIZE])
{
    *title = '\0';
    if (!take_prefix(&words, "["))
        return;
    while (slice_size(words)) {
        if (*title)
            append_unescaped(title, TITLE_SIZE, slice_of(" "));
        append_unescaped(title, TITLE_SIZE, quoted_text(take_argument(&words)));
    }
}

void tasks_name_after_exec(struct logged_tasks *tasks, struct logged_thread *thread,
                           const struct logged_call *exec)
{
    struct slice rest = exec->arguments;
    if (exec->info->id == SYSCALL_execveat)
        take_argument(&rest);
    char path[PATH_MAX] = "";
    append_unescaped(path, sizeof path, quoted_text(take_argument(&rest)));
    if (!*path)
        return;

    struct process_identity *process = &thread->process->identity;
    const char *slash = strrchr(path, '/');
    memset(process->name, 0, TASK_NAME_SIZE);
    memccpy(process->name, slash ? slash + 1 : path, '\0', TASK_NAME_SIZE - 1);
    memcpy(thread->identity.name, process->name, TASK_NAME_SIZE);
    read_title(take_argument(&rest), process->title);
    emit_process_event(tasks, thread->process, EVENT_PROCESS_NAMED);
}

bool creates_task(const struct syscall_info *call)
{
    return call->id == SYSCALL_clone || call->id == SYSCALL_clone3 || call->id == SYSCALL_fork ||
           call->id == SYSCALL_vfork;
}

bool creates_thread(struct slice arguments)
{
    return slice_find(arguments, "CLONE_THREAD");
}
