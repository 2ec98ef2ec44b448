/* What a call in a log was made on, and what kind of wait it was. */
#pragma once

#include "base/event.h"
#include "base/lookup.h"
#include "report/load/slice.h"
#include "syscalls/classes.h"

#include <limits.h>

struct logged_call {
    const struct syscall_info *info;
    struct slice arguments;
    struct slice result_link;
};

/* What a thread has been doing. All zeros is a new thread. */
struct thread_history {
    bool wrote_last;
    int64_t written_descriptor;
    bool children_traced;
};

struct call_interpreter {
    Hash_table *listeners; /* local addresses that connections were accepted on */
    Hash_table *servers;   /* remote addresses that were connected to */
    char targets[2][PATH_MAX];
};

void interpreter_init(struct call_interpreter *interpreter);
void interpreter_clear(struct call_interpreter *interpreter);

/* Given SPAN's outcome, fills in its class, and its targets, which last until the next call. */
void interpret_call(struct call_interpreter *interpreter, struct thread_history *history,
                    const struct logged_call *call, struct span *span);
