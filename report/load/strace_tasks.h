/* The threads of a log, and the processes that they belong to. */
#pragma once

#include "base/memory.h"
#include "report/load/line_buffer.h"
#include "report/load/strace_targets.h"

#include <sys/queue.h>

struct logged_process {
    struct process_identity identity;
    size_t threads;
    bool announced;
};

/* A call that has begun, with a copy of the arguments seen so far. */
struct pending_call {
    const struct syscall_info *info; /* NULL if there is none */
    struct line_buffer arguments;
    int64_t start_ns;
    int64_t elapsed_ns;         /* of an interrupted call */
    bool needs_restart_syscall; /* it ended with ERESTART_RESTARTBLOCK */
};

struct logged_thread {
    uint64_t key; /* the tid; 0 while that is unknown */
    struct thread_identity identity;
    struct logged_process *process;
    bool seen;        /* false if only its creator's clone has mentioned it */
    int64_t clock_ns; /* when its last call ended */
    struct pending_call unfinished, interrupted;
    bool child_found; /* of the clone that is unfinished */
    struct thread_history history;
    LIST_ENTRY(logged_thread) in_seen, in_cloning;
    bool cloning;
    bool ruled_out; /* in the present search for a creator */
};

struct logged_tasks {
    struct event_sink sink;
    Hash_table *threads;
    LIST_HEAD(, logged_thread) seen, cloning;
    uint64_t next_serial;
};

void tasks_init(struct logged_tasks *tasks, struct event_sink sink);
void tasks_clear(struct logged_tasks *tasks);

struct logged_thread *tasks_find(const struct logged_tasks *tasks, pid_t tid);
/* TID must be new. CREATOR may be NULL. Unless IS_THREAD, it begins a process. */
struct logged_thread *tasks_add(struct logged_tasks *tasks, pid_t tid,
                                const struct logged_thread *creator, bool is_thread);
/* Call at THREAD's first line. It announces the thread's process to the sink. */
void tasks_mark_seen(struct logged_tasks *tasks, struct logged_thread *thread);
void tasks_remove(struct logged_tasks *tasks, struct logged_thread *thread);

/* TID must be new. It also names a process that had no pid. */
void tasks_renumber(struct logged_tasks *tasks, struct logged_thread *thread, pid_t tid);
void tasks_set_cloning(struct logged_tasks *tasks, struct logged_thread *thread, bool cloning);

/* From -Y, and from a successful exec. */
void tasks_name_thread(struct logged_tasks *tasks, struct logged_thread *thread, struct slice name);
void tasks_name_after_exec(struct logged_tasks *tasks, struct logged_thread *thread,
                           const struct logged_call *exec);

bool creates_task(const struct syscall_info *call);
bool creates_thread(struct slice arguments);
