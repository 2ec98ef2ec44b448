/* The engine's record of each thread and process that it traces. */
#pragma once

#include "base/lookup.h"
#include "tracer/backends/ptrace/arch.h"
#include "tracer/backends/ptrace/stopwatch.h"
#include "tracer/observer.h"

/* A call that has begun and that the program has not yet had a result from. */
struct open_call {
    enum {
        CALL_NONE,
        CALL_PRESUMED, /* seen in /proc; the thread has not stopped yet */
        CALL_RUNNING,
        CALL_INTERRUPTED, /* out of the kernel, perhaps to be restarted */
    } state;
    struct call call;
    struct call_registers registers;
    int64_t duration_ns;
    int64_t cpu_ns;
    bool slept;
    bool observed;         /* observers hear of it */
    bool is_launch;        /* the command's own execve, whose arguments went with the old image */
    bool signalled;        /* a signal has been passed on since it was interrupted */
    unsigned calls_inside; /* made by a signal handler */

    /* See repair.h. */
    bool awaits_verdict;
    bool restart_is_ours;
    bool avoids_restart_syscall;
    unsigned unexplained_restarts;
    uint64_t disturbances;
    int64_t deadline_ns; /* 0 if none */
};

/* How a thread was last let run. */
enum run_mode {
    RUN_FREE,      /* it stops for signals, events and the filter only */
    RUN_STEPPING,  /* and at each call's entry and exit */
    RUN_LISTENING, /* job control has it stopped */
};

/* An attempt to stop a free thread without harm. See pause.h. */
struct pursuit {
    int64_t since_ns; /* 0 if there is none */
    int64_t next_look_ns;
    int64_t voluntary_switches;
    int64_t first_cpu_ns;
    int64_t cpu_ns; /* when it was last seen to have slept */
    bool saw_transfer;
    int nudge; /* a descriptor, or -1 */
};

/* A word of a clone's arguments that the engine changed and has to put back. */
struct clone_edit {
    bool pending;
    enum abi abi;
    uint64_t address; /* 0 for the first argument's register */
    uint64_t original;
};

struct tracee {
    uint64_t id; /* the tid */
    struct thread thread;
    enum run_mode mode;
    bool stopped; /* being served, or held */
    bool held;
    bool kept; /* to be held at once, however far its process's hold has got */
    bool group_stopped;
    bool in_kernel;   /* its next syscall stop is an exit */
    bool interrupted; /* PTRACE_INTERRUPT is not yet answered */
    bool watched;
    bool spared;
    bool sample_wanted;
    bool trap_wanted;
    struct pursuit pursuit;
    struct clone_edit clone_edit;

    struct open_call open;
    ARRAY_OF(struct open_call) suspended; /* under signal handlers, outermost first */

    struct stopwatch watch;
    int64_t last_lap_end_ns;
    int64_t tracing_ns;
    struct budget *budget;

    int64_t accounted_until_ns;
    int64_t accounted_tracing_ns;
    int64_t accounted_cpu_wait_ns;
    int64_t named_at_ns;
    int64_t name_lasts_ns;

    int64_t alarm_ns;
    LIST_ENTRY(tracee) alarmed;
};

struct traced_process {
    uint64_t id; /* the pid */
    struct process process;
    struct engine *engine;
    LIST_ENTRY(traced_process) all;
    bool counted; /* else it is traced only because it must be */
    bool timed;   /* by the engine */
    bool tended;  /* not counted, but the inline observer must clean it before it is let go */
    char *stops_reason;
    bool has_own_filter;
    bool partly_attached;
    bool leaving;
    bool met_ignored_signal;
    int64_t last_signal_ns; /* for the whole process */
    uint64_t disturbances;  /* signals and interrupts so far */
    /* Signals that the main thread may have been woken for, but another took. */
    uint64_t diverted_signals;
    int64_t diverted_at_ns;
    enum clock_kind clock;
    size_t free_running_threads; /* under --budget */

    enum { HOLD_NONE, HOLD_POSTPONED, HOLD_GATHERING, HOLD_STOPPING } hold;
    int64_t hold_deadline_ns;
    LIST_ENTRY(traced_process) holding;

    uint64_t start_ticks; /* if attached */
    int64_t traced_since_ns;
    struct usage unreported; /* of its threads */
    struct usage accounted;  /* counters that the kernel keeps for the whole process */
    int64_t most_tracing_ns;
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

static inline struct engine *engine_of(const struct tracee *tracee)
{
    return process_of(tracee)->engine;
}

static inline pid_t tid_of(const struct tracee *tracee)
{
    return tracee->thread.identity.tid;
}

/* New records are not counted: observers and the report do not know of them. */
struct traced_process *traced_process_add(struct engine *engine, pid_t pid, pid_t ppid);
struct tracee *tracee_add(struct traced_process *process, pid_t tid);
void tracee_renumber(struct tracee *tracee, pid_t tid);

/* Counts the process and the threads that it has. */
void process_start_counting(struct traced_process *process, const struct origin *origin);
void process_start_tending(struct traced_process *process, const struct origin *origin);
void tracee_start_counting(struct tracee *tracee, const struct origin *origin);
/* Reports what is under way as cut off. The threads stay traced. */
void process_stop_counting(struct traced_process *process);

/* Its process goes with the last thread. */
void tracee_remove(struct tracee *tracee);

/* Call after a change to anything that the process's public flags depend on. */
void process_refresh_flags(struct traced_process *process);
/* Reports a change of name or title. */
void process_refresh_name(struct traced_process *process);
void process_announce_clock(struct traced_process *process);

/* Has attend() called for TRACEE no later than AT_NS. */
void tracee_set_alarm(struct tracee *tracee, int64_t at_ns);
void tracee_clear_alarm(struct tracee *tracee);
