/* Joins the pieces of each thread's calls, and turns them into spans. */
#pragma once

#include "report/load/strace_line.h"
#include "report/load/strace_tasks.h"
#include "syscalls/selection.h"

struct call_joiner {
    struct logged_tasks tasks;
    struct call_interpreter interpreter;
    const struct selection *selection; /* NULL: all */
    int64_t decode_from_ns;            /* calls this slow get their arguments; or NEVER */
    bool follows_children;             /* strace ran with -f or -ff */
    int64_t end_ns;                    /* the latest moment in the log so far */
    int64_t calls;
};

/* NOW_NS is the line's time, or 0 if the log has none. */
void joiner_begin(struct call_joiner *joiner, struct logged_thread *thread,
                  const struct syscall_info *info, const struct strace_line *line, int64_t now_ns);
/* LINE holds more of the call that is unfinished. */
void joiner_continue(struct call_joiner *joiner, struct logged_thread *thread,
                     const struct strace_line *line, int64_t now_ns);

/* Reports THREAD's unfinished call as partial, and if IS_ALIVE also as in flight. */
void joiner_abandon(struct call_joiner *joiner, struct logged_thread *thread, int64_t now_ns,
                    bool is_alive);
