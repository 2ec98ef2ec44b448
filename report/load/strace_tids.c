#include "report/load/strace_tids.h"

void tids_note_attach(struct tid_resolver *tids, const struct logged_tasks *tasks,
                      const struct strace_line *line)
{
    if (!hash_get_n_entries(tasks->threads)) {
        bool is_first = !tids->last_attached;
        tids->threaded_pid = is_first && line->attached_with_threads ? line->attached : 0;
    }
    tids->last_attached = line->attached;
}

/* The thread whose unfinished clone returns TID in AHEAD. Failing that, one whose clone does not
 * return in AHEAD at all. */
static struct logged_thread *find_creator(struct logged_tasks *tasks, pid_t tid, struct slice ahead)
{
    struct logged_thread *thread;
    size_t candidates = 0;
    LIST_FOREACH (thread, &tasks->cloning, in_cloning) {
        thread->ruled_out = false;
        candidates++;
    }
    for (struct slice text; candidates && take_until(&ahead, '\n', &text);) {
        struct strace_line line;
        strace_line_parse(text, &line);
        thread = line.kind == LINE_RESUMED ? tasks_find(tasks, line.tid) : NULL;
        if (!thread || !thread->cloning || thread->ruled_out || line.ending != ENDING_RESULT)
            continue;
        if (line.result == tid)
            return thread;
        thread->ruled_out = true;
        candidates--;
    }
    LIST_FOREACH (thread, &tasks->cloning, in_cloning) {
        if (!thread->ruled_out)
            break;
    }
    return thread;
}

static struct logged_thread *add_unknown_thread(struct tid_resolver *tids,
                                                struct logged_tasks *tasks, pid_t tid)
{
    pid_t pid = tids->threaded_pid;
    if (!pid || pid == tid) {
        tids->unknown_origins++;
        return tasks_add(tasks, tid, NULL, false);
    }
    struct logged_thread *leader = tasks_find(tasks, pid);
    return tasks_add(tasks, tid, leader ? leader : tasks_add(tasks, pid, NULL, false), true);
}

static struct logged_thread *add_new_thread(struct tid_resolver *tids, struct logged_tasks *tasks,
                                            const struct strace_line *line, pid_t tid,
                                            struct slice ahead)
{
    /* A new thread cannot begin by resuming a call. */
    struct logged_thread *creator =
        line->kind == LINE_RESUMED ? NULL : find_creator(tasks, tid, ahead);
    if (creator) {
        creator->child_found = true;
        tasks_set_cloning(tasks, creator, false);
        return tasks_add(tasks, tid, creator,
                         creates_thread(line_buffer_text(&creator->unfinished.arguments)));
    }
    struct logged_thread *without_tid = tasks_find(tasks, 0);
    if (!without_tid || !line->tid)
        return add_unknown_thread(tids, tasks, tid);
    tasks_renumber(tasks, without_tid, tid);
    return without_tid;
}

/* Under -qq exits go unreported, so threads may seem to remain that are inside their last call. */
static struct logged_thread *find_only_thread(const struct logged_tasks *tasks)
{
    struct logged_thread *thread;
    LIST_FOREACH (thread, &tasks->seen, in_seen) {
        const struct syscall_info *call = thread->unfinished.info;
        if (!call || !(call->traits & TRAIT_NEVER_RETURNS) || !LIST_NEXT(thread, in_seen))
            break;
    }
    return thread;
}

struct logged_thread *thread_of_line(struct tid_resolver *tids, struct logged_tasks *tasks,
                                     const struct strace_line *line, struct slice ahead)
{
    pid_t tid = line->tid ? line->tid : tids->file_tid;
    struct logged_thread *thread = tid ? NULL : find_only_thread(tasks);
    if (thread)
        return thread;
    tid = tid ? tid : tids->last_attached;
    thread = tasks_find(tasks, tid);
    if (!thread)
        thread = add_new_thread(tids, tasks, line, tid, ahead);
    tasks_mark_seen(tasks, thread);
    return thread;
}
