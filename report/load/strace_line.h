/* The syntax of one line from strace, whatever options it ran with. */
#pragma once

#include "report/load/slice.h"

#include <sys/types.h>

enum line_kind {
    LINE_CALL,       /* name(arguments */
    LINE_RESUMED,    /* <... name resumed>arguments */
    LINE_EXIT,       /* +++ exited with 0 +++ */
    LINE_SUPERSEDED, /* +++ superseded by execve in pid OTHER_TID +++ */
    LINE_SIGNAL,     /* --- SIGCHLD {...} --- */
    LINE_IGNORED,    /* a stack, a dump, a summary, a message or nothing */
    LINE_OTHER,      /* the traced program's output, or the rest of a line that it cut */
};

enum line_ending {
    ENDING_NONE,
    ENDING_UNFINISHED,
    ENDING_RESULT,
    ENDING_RESTART, /* ? ERESTARTSYS, or another ERESTART code */
    ENDING_EXITED,  /* ?: the thread ended in the call */
};

enum stamp_kind { STAMP_NONE, STAMP_TIME_OF_DAY, STAMP_UNIX, STAMP_RELATIVE };

struct strace_line {
    enum line_kind kind;
    pid_t tid; /* 0 if the line has none */
    struct slice thread_name;
    enum stamp_kind stamp;
    int64_t stamp_ns;
    struct slice name;
    struct slice arguments; /* those on this line */

    enum line_ending ending;
    int64_t result;
    struct slice result_link; /* the path or socket that -y adds to the result */
    struct slice error;       /* its name */
    int64_t duration_ns;      /* or UNMEASURED */

    pid_t other_tid;
    /* From "strace: Process 7 attached with 3 threads", which may end any line. */
    pid_t attached;
    bool attached_with_threads;
};

/* LINE points into TEXT, which has no newline. */
void strace_line_parse(struct slice text, struct strace_line *line);
