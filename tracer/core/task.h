/* The threads and processes of a trace. */
#pragma once

#include "tracer/core/call_stack.h"

/* Why a thread should stop. A thread and its process each have a set of these, in which every
 * member is added and removed by one owner. stop_reasons() in policy/ gives the set in force. */
enum stop_reason {
    /* These ask for a syscall-stop at every entry and exit. */
    STOP_TO_SEE_CALLS = 1 << 0,     /* never stored: the policy decides */
    STOP_TO_END_CALL = 1 << 1,      /* never stored: an open call is followed to its end */
    STOP_TO_LAUNCH = 1 << 2,        /* launch.c: the command has not reached its exec */
    STOP_TO_RESTORE_CLONE = 1 << 3, /* filter.c: an argument of clone must be put back */
    STOP_TO_PREPARE_HOLD = 1 << 4,  /* hold.c: to learn when no thread is in a transfer */
    STOP_TO_GUARD_SAMPLES = 1 << 5, /* sample_guard.c: likewise, for the interrupts of --cpu */
    STOP_TO_CATCH_EINTR = 1 << 6,   /* inline/: no probes do, or it awaits a sleeper's return */
    /* These ask for a PTRACE_EVENT_STOP, where registers may be changed. */
    STOP_TO_HOLD = 1 << 7,    /* hold.c */
    STOP_TO_RESTART = 1 << 8, /* restart.c: the call has failed, perhaps only because of tracing */
    STOP_TO_DETACH = 1 << 9,  /* detach.c: it must not be left heading for an entry stop */
    /* Any stop answers this. */
    STOP_TO_SAMPLE = 1 << 10, /* sample_guard.c, which has judged an interrupt to be safe */

    SYSCALL_STOP_REASONS = STOP_TO_HOLD - 1,
    TRAP_REASONS = STOP_TO_HOLD | STOP_TO_RESTART | STOP_TO_DETACH,
};

static inline void set_stop_reason(unsigned *set, unsigned reason, bool present)
{
    *set = present ? *set | reason : *set & ~reason;
}

/* What has been reported of a process's use of time and memory. See usage.h. */
struct usage_account {
    int64_t traced_since_ns;
    int64_t most_tracing_ns; /* of any one thread */
    struct usage unreported; /* of its threads */
    struct usage accounted;  /* counters that the kernel keeps for the whole process */
};

struct process {
    uint64_t id; /* the pid, as a hash key */
    struct process_identity identity;
    struct trace *trace;
    LIST_ENTRY(process) link;
    LIST_HEAD(, thread) threads;
    size_t thread_count;

    bool started;        /* the backends know of it */
    bool counted;        /* so do the observers and the report; else it is traced only as it must */
    bool has_own_filter; /* on top of lattrace's, whose stops it could hide */
    unsigned stop_reasons;
    struct usage_account usage;

    /* Only policy/ writes these. */
    enum backend_id backend;   /* the one that times its calls */
    bool sees_every_call;      /* each call of each thread stops, selected or not */
    int64_t unbroken_since_ns; /* no selected call was missed since; NEVER while some are */
    size_t sampled_threads;    /* those that --budget lets run without stops */

    void *backend_data[BACKEND_COUNT];
    void *observed[OBSERVER_COUNT];
};

struct thread {
    uint64_t id; /* the tid, as a hash key */
    struct thread_identity identity;
    struct process *process;
    LIST_ENTRY(thread) siblings;

    unsigned stop_reasons;
    struct call_stack calls; /* as ptrace stops show them */
    int64_t tracing_ns;      /* what its stops have cost it */
    struct usage accounted;
    int64_t named_at_ns, name_lasts_ns;
    int64_t timer_ns; /* or NEVER */
    LIST_ENTRY(thread) timers;

    struct thread_policy *policy; /* while it is counted */
    void *backend_data[BACKEND_COUNT];
    void *observed[OBSERVER_COUNT];
};

/* Where a thread or process came from. */
struct origin {
    enum { ORIGIN_ATTACHED, ORIGIN_LAUNCHED, ORIGIN_CLONED } kind;
    struct thread *creator; /* if cloned and still there */
    bool shares_memory;     /* with its creator */
    bool shares_descriptors;
    bool suspends_creator; /* as vfork does */
};

/* These enter a zeroed record in the trace's tables, and take it out. See hooks.h for the rest. */
void process_link(struct process *process, struct trace *trace, pid_t pid, pid_t ppid);
void process_unlink(struct process *process);
void thread_link(struct thread *thread, struct process *process, pid_t tid);
void thread_unlink(struct thread *thread);
/* An exec gives a thread its process's id. */
void thread_renumber(struct thread *thread, pid_t tid);

/* Whether lattrace's seccomp filter alone decides which of its calls stop. */
static inline bool process_relies_on_filter(const struct process *process)
{
    return process->trace->filtered && !process->has_own_filter;
}

/* Has the loop look at THREAD again by AT_NS: its deadlines, and its reasons to stop. */
void thread_set_timer(struct thread *thread, int64_t at_ns);
/* Clears each timer that is due, and calls EXPIRED, which may set it again. */
void run_thread_timers(struct trace *trace, int64_t now,
                       void (*expired)(struct thread *thread, int64_t now));
