/* Finds the thread that a line belongs to. strace leaves out the tid while it traces only one
 * thread, and prints a child's first calls before the parent's clone has returned. */
#pragma once

#include "report/load/strace_line.h"
#include "report/load/strace_tasks.h"

struct tid_resolver {
    pid_t file_tid; /* of a file from -ff, or 0 */
    pid_t last_attached;
    /* If strace attached to one process and its threads: that process. Else 0. */
    pid_t threaded_pid;
    size_t unknown_origins; /* tids of unknown origin, each taken for a process */
};

void tids_note_attach(struct tid_resolver *tids, const struct logged_tasks *tasks,
                      const struct strace_line *line);

/* AHEAD is the text that follows LINE. */
struct logged_thread *thread_of_line(struct tid_resolver *tids, struct logged_tasks *tasks,
                                     const struct strace_line *line, struct slice ahead);
