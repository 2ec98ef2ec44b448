/* What the ptrace backend adds to core's trace, process, thread and open call. */
#pragma once

#include "tracer/backends/ptrace/stopwatch.h"
#include "tracer/backends/ptrace/wait.h"
#include "tracer/policy/policy.h"
#include "tracer/policy/safe_interrupt.h"

struct stopped_call {
    struct open_call open;
    bool observed;  /* observers hear of it */
    bool is_launch; /* the command's own execve, whose arguments went with the old image */

    /* See restart.h. */
    bool restarted_by_us;
    bool avoids_restart_syscall;
    unsigned restarts, unexplained_restarts;
    int64_t short_result; /* of its last attempt */
    uint64_t disturbances;
    int64_t deadline_ns; /* 0 if none */
    int64_t timeout_result;
};

/* Its run state is private to state.c, which allocates it. */
struct tracee {
    struct thread thread;
    struct safe_interrupt interrupt;
    struct stopwatch watch;
    int64_t last_lap_end_ns;
    bool starts_late;      /* attach went on without its first stop */
    struct call last_call; /* the latest to return */
    /* A word of clone's arguments that filter.c changed, while STOP_TO_RESTORE_CLONE is set. */
    struct clone_edit {
        enum abi abi;
        uint64_t address; /* 0 for the first argument's register */
        uint64_t original;
    } clone_edit;
};

struct traced_process {
    struct process process;
    enum clock_kind clock;
    char *fallback_reason;
    bool partly_attached;
    bool leaving;
    bool shares_memory;    /* with its parent, until it execs */
    size_t memory_lockers; /* threads that may be holding the lock on its address space */
    bool mentioned_late_start;
    bool abi_is_known;
    enum abi abi; /* of its image */

    /* See restart.c. */
    int64_t last_ignored_ns; /* when it last got a signal that it ignores, or 0 */
    const char *harmed_call; /* one whose result an ignored signal changed, or NULL */
    int64_t last_signal_ns;  /* for the whole process */
    uint64_t disturbances;   /* signals and interrupts so far */
    /* Signals that the main thread may have been woken for, but another took. */
    uint64_t diverted_signals;
    int64_t diverted_at_ns;

    enum hold_state { HOLD_NONE, HOLD_POSTPONED, HOLD_PREPARING, HOLD_STOPPING } hold;
    int64_t hold_deadline_ns;
    bool keeps_threads; /* see keep_thread */
    LIST_ENTRY(traced_process) holding;
};

/* A process keeps its serial when it is attached again. */
struct previously_attached {
    pid_t pid;
    uint64_t start_ticks;
    uint64_t serial;
};

struct ptracer {
    struct trace trace;
    struct policy policy;
    struct waiter waiter;
    struct clocks clocks;
    LIST_HEAD(, traced_process) holding;
    ARRAY_OF(struct stop) early_stops; /* of new threads whose clone event is yet to come */
    ARRAY_OF(struct previously_attached) previously_attached;

    bool lacks_syscall_info;
    bool seccomp_precedes_entry; /* before Linux 4.8 */
    bool launching;              /* the command has not reached its exec */
    bool mentioned_children;
    pid_t command;
    bool command_detached; /* it is only our child again */
    /* Told each wait status of the command. */
    void (*command_changed)(struct ptracer *ptracer, int wait_status);
};

static inline struct tracee *tracee_of(const struct thread *thread)
{
    return CONTAINER_OF(thread, struct tracee, thread);
}

static inline struct traced_process *traced(const struct process *process)
{
    return CONTAINER_OF(process, struct traced_process, process);
}

static inline struct traced_process *process_of(const struct tracee *tracee)
{
    return traced(tracee->thread.process);
}

static inline struct ptracer *ptracer_of(const struct process *process)
{
    return CONTAINER_OF(process->trace, struct ptracer, trace);
}

static inline pid_t tid_of(const struct tracee *tracee)
{
    return tracee->thread.identity.tid;
}

static inline struct stopped_call *stopped_call_of(const struct open_call *open)
{
    return open ? CONTAINER_OF(open, struct stopped_call, open) : NULL;
}

/* The call that it is in or has just been interrupted in, or NULL. */
static inline struct stopped_call *current_call(const struct tracee *tracee)
{
    return stopped_call_of(call_stack_current(&tracee->thread.calls));
}

/* NULL if the thread is not traced. */
static inline struct tracee *find_tracee(const struct ptracer *ptracer, pid_t tid)
{
    struct thread *thread = lookup_id(ptracer->trace.threads_by_id, tid);
    return thread ? tracee_of(thread) : NULL;
}
