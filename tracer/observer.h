/* The engine follows processes and times their calls. All else that lattrace measures is an
 * observer of it. Hooks run on the engine's thread, while tracees wait: they must be quick. */
#pragma once

#include "base/event.h"
#include "base/memory.h"
#include "tracer/options.h"

#include <signal.h>
#include <sys/queue.h>

/* In the order that their hooks run. */
enum observer_id {
    OBSERVER_INLINE, /* first, as it hands its last calls to targets when a thread ends */
    OBSERVER_TARGETS,
    OBSERVER_STACKS,
    OBSERVER_CPU,
    OBSERVER_FAULTS,
    OBSERVER_WAKEUPS,
    OBSERVER_COUNT
};

struct call {
    const struct syscall_info *info;
    enum abi abi;
    long number;
    uint64_t arguments[SYSCALL_MAX_ARGUMENTS]; /* zero-extended in a 32-bit ABI */
    int64_t result;                            /* sign-extended; -errno on failure */
    bool selected;                             /* else seen only for an observer's sake */
    bool began_untraced;
    /* CLOCK_MONOTONIC, as close as is known to when the kernel's work began and ended. */
    int64_t start_ns;
    int64_t end_ns;
    /* Each observer's own, zero at first. A signal handler's calls may come inside this one. */
    uint64_t observed[OBSERVER_COUNT];
};

struct process {
    struct process_identity identity;
    LIST_HEAD(, thread) threads;
    size_t thread_count;
    /* Every call of every thread stops: no filter, --budget or --inline hides any. */
    bool sees_every_call;
    int64_t unbroken_since_ns;      /* no selected call was missed since; NEVER while some are */
    void *observed[OBSERVER_COUNT]; /* each observer's own */
};

struct thread {
    struct thread_identity identity;
    struct process *process;
    LIST_ENTRY(thread) siblings;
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

struct engine;

struct trace_context {
    const struct trace_options *options;
    struct event_sink sink;
    struct engine *engine;
};

/* Any hook but open may be NULL. Observers meet only the processes that are counted, except that
 * the inline observer meets the start, hold and end of a child that inherits its patches. */
struct observer {
    /* Returns the SELF of the other hooks, or NULL if the options do not ask for this observer.
     * Runs before any fork or attach, on the main thread: start no thread and take no descriptor
     * without O_CLOEXEC. To refuse the run, set *ERROR. */
    void *(*open)(const struct trace_context *context, char **error);
    void (*close)(void *self);
    /* Whether threads must be stopped for this call even if that is not selected. */
    bool (*needs_call)(void *self, const struct syscall_info *call);

    /* An attached thread is seized but not yet disturbed; a cloned one has not yet run. A launched
     * process starts at the stop that follows its exec, and gets no image_replaced for it. */
    void (*process_started)(void *self, struct process *process, const struct origin *origin);
    void (*thread_started)(void *self, struct thread *thread, const struct origin *origin);
    /* Stopped after an exec, and the only thread left. Its tid is now the pid. */
    void (*image_replaced)(void *self, struct thread *thread);
    /* It has exited, or the trace is ending. Free what is in observed[]. */
    void (*thread_ended)(void *self, struct thread *thread);
    void (*process_ended)(void *self, struct process *process);

    /* Each once for every call that a thread is stopped for, however often it is restarted. The
     * thread is stopped in the first two. A call that began untraced is entered at the first stop,
     * if there is one. */
    void (*call_entered)(void *self, struct thread *thread, const struct call *call);
    void (*call_returned)(void *self, struct thread *thread, const struct call *call,
                          struct span *span);
    /* The thread runs again, so this is the cheap place for work. SPAN is delivered next if the
     * call is selected. Also runs, without call_returned, when span->unfinished. */
    void (*call_finished)(void *self, struct thread *thread, const struct call *call,
                          struct span *span);
    /* Adds what it knows. Text must last until the observer's next hook. */
    void (*call_in_flight)(void *self, struct thread *thread, const struct call *call,
                           struct in_flight *in_flight);

    /* The answer to engine_interrupt: the thread is stopped. */
    void (*thread_interrupted)(void *self, struct thread *thread);
    /* The answer to engine_hold. If COMPLETE every thread is stopped, else the deadline passed. */
    void (*process_held)(void *self, struct process *process, bool complete);
    /* Stopped for a signal. Returns true to keep it from the thread. */
    bool (*signal_arrived)(void *self, struct thread *thread, const siginfo_t *signal);

    /* Runs at the start, then at the time that it last returned (or NEVER) or after engine_tick. */
    int64_t (*tick)(void *self, int64_t now);
    /* Deliver what is buffered. */
    void (*flush)(void *self);
    /* The trace is ending. Holds asked for here are served before threads are let go. */
    void (*process_leaving)(void *self, struct process *process);
};

extern const struct observer targets_observer, stacks_observer, cpu_observer, faults_observer,
    wakeups_observer, inline_observer;

/* What observers may ask of the engine, from their hooks. */

/* Stops THREAD at once, or at the exit of a call that it is known to be in. A call that this
 * interrupts is restarted, but a transfer is cut short. */
void engine_interrupt(struct thread *thread);
/* Likewise, but waits for a moment when no transfer would be. */
void engine_interrupt_gently(struct thread *thread);
bool call_could_be_cut_short(pid_t tid, const struct call *call);

/* Whether THREAD stops on every call whatever is selected, from its next stop on. */
void engine_watch_calls(struct thread *thread, bool watch);

/* Lets THREAD run without the stops that only observers need, or brings those back. */
void engine_spare_thread(struct thread *thread, bool spare);

/* Stops every thread of PROCESS soon, where its registers may be changed: as on signal delivery,
 * with a blocked call showing -ERESTART* for the kernel to restart. Not in a transfer that would be
 * cut short. Called from image_replaced or a launch's process_started, it comes before the first
 * instruction. All run on when process_held returns. */
void engine_hold(struct process *process);

/* Likewise, after the process has run on for a while. */
void engine_hold_later(struct process *process, int64_t delay_ns);
/* Likewise, and THREAD, which is stopped, runs no instruction until the hold is over. */
void engine_keep_for_hold(struct thread *thread);
/* From process_held: THREAD has left the stop that it was held in, and is to be waited for. */
void engine_revisit(struct thread *thread);

/* Whether the engine times this process's calls, which it does unless told. Turned on, it takes
 * effect at each thread's next stop, which it brings about. A clone inherits the choice. */
void engine_stop_on_calls(struct process *process, bool stop);

/* Says in the report why the process has stops although --inline was given. REASON may be NULL. */
void engine_explain_stops(struct process *process, const char *reason);

/* The engine sees to the end of a call that it has begun to time, whatever it is told meanwhile. */
bool engine_is_timing_call(const struct thread *thread);
/* From process_held: has it time the call that THREAD will restart. False if it knows of none. */
bool engine_adopt_call(struct thread *thread, int64_t start_ns);

/* For a call that was timed without stops. The other observers do not hear of it. */
struct span span_of_unstopped_call(const struct call *call, bool returned);
void engine_deliver_span(struct thread *thread, const struct call *call, const struct span *span);

bool engine_is_counted(const struct process *process);

/* Whether job control has THREAD stopped. It must not be made to run. */
bool engine_is_group_stopped(const struct thread *thread);

/* Makes the tick hooks run soon. Any thread may call it. */
void engine_tick(struct engine *engine);

/* Delivers an EVENT_CAVEAT. PROCESS may be NULL. */
void emit_caveat(const struct trace_context *context, const struct process *process,
                 const char *format, ...) PRINTF_LIKE(3);
