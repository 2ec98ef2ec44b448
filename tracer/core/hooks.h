/* The life of a trace and its tasks, as backends and observers hear of it. Hooks run on the tracer
 * thread while tracees wait, so they must be quick. */
#pragma once

#include "tracer/core/task.h"

#include <signal.h>

/* Any hook but open may be NULL, here and below. */
struct task_hooks {
    /* Returns the SELF of the other hooks, or NULL if the options have no use for them. Runs before
     * any fork or attach, on the main thread: start no thread and take no descriptor without
     * O_CLOEXEC. To refuse the run, set *ERROR. */
    void *(*open)(struct trace *trace, char **error);
    void (*close)(void *self);

    /* An attached thread is seized but not yet disturbed; a cloned one has not yet run. A launched
     * process starts at the stop that follows its exec, and gets no image_replaced for it. */
    void (*process_started)(void *self, struct process *process, const struct origin *origin);
    void (*thread_started)(void *self, struct thread *thread, const struct origin *origin);
    /* Stopped after an exec, and the only thread left. Its tid is now the pid. */
    void (*image_replaced)(void *self, struct thread *thread);
    /* It has exited, or the trace is ending. */
    void (*thread_ended)(void *self, struct thread *thread);
    void (*process_ended)(void *self, struct process *process);

    /* Runs at the start, at the time that it last returned (or NEVER), and on request. */
    int64_t (*tick)(void *self, int64_t now);
    /* Deliver what is buffered, and the calls in flight. */
    void (*flush)(void *self);
};

/* A way of seeing calls. A backend pairs entries with exits on a call_stack, and emits a span for
 * each while policy/ has given it the process. ptrace stays attached whichever backend that is, and
 * the hooks below tell of its stops. Of a process that is not counted, a backend hears only the
 * start, holds and end, so that it can take out what the process has inherited. */
struct backend {
    struct task_hooks tasks;
    /* At a signal-delivery-stop, or with a NULL SIGNAL at a PTRACE_EVENT_STOP. Returns true to
     * suppress the signal. */
    bool (*thread_stopped)(void *self, struct thread *thread, const siginfo_t *signal);
    /* A stop has shown the start of CALL or, if RETURNED, its end. */
    void (*stop_showed_call)(void *self, struct thread *thread, struct call *call, bool returned);
    /* Answers hold_process. If COMPLETE every thread is stopped, else the deadline has passed. */
    void (*process_held)(void *self, struct process *process, bool complete);
    /* The trace is ending. A hold that is asked for here is served before detaching. */
    void (*process_leaving)(void *self, struct process *process);
};

/* What a backend that reports a call late knows of the time since. */
struct later_closes {
    /* Whether a close of DESCRIPTOR has begun since the call did. */
    bool (*include)(const struct later_closes *closes, int descriptor);
};

/* Any measurement but the timing of calls. An observer never stops or resumes a thread: it tells
 * policy/ what it needs. It hears only of the processes that are counted. */
struct observer {
    struct task_hooks tasks;
    /* Whether it must see this kind of call even if that is not selected. */
    bool (*needs_call)(void *self, const struct syscall_info *call);
    /* Whether CALL shows that it needs the calls of this thread. See policy/observer_stops.h. */
    bool (*needs_thread)(void *self, struct thread *thread, const struct call *call);

    /* Each once for every call that a thread stops for, however often it is restarted. The thread
     * is stopped in the first two. A call that began untraced is entered at the first stop, if
     * there is one. */
    void (*call_entered)(void *self, struct thread *thread, const struct call *call);
    void (*call_returned)(void *self, struct thread *thread, const struct call *call,
                          struct span *span);
    /* The thread runs again, so this is the cheap place for work. SPAN is emitted next if the call
     * is selected. Also runs, without call_returned, when span->unfinished. */
    void (*call_finished)(void *self, struct thread *thread, const struct call *call,
                          struct span *span);
    /* Adds what it knows. Text must last until the observer's next hook. */
    void (*call_in_flight)(void *self, struct thread *thread, const struct call *call,
                           struct in_flight *in_flight);

    /* In place of those, for selected calls that were recorded without a stop and are heard of
     * later, in order. Their sixth argument is unknown, as is the high half of their fifth. */
    void (*call_replayed)(void *self, struct thread *thread, const struct call *call,
                          struct span *span, const struct later_closes *closes);
    void (*replayed_in_flight)(void *self, struct thread *thread, const struct call *call,
                               struct in_flight *in_flight, const struct later_closes *closes);
    /* As any such call that closes descriptors begins, and as it ends. */
    void (*descriptors_closed)(void *self, struct thread *thread, struct descriptor_range closed);

    /* Answers sample_guard_request: the thread is stopped. */
    void (*thread_sampled)(void *self, struct thread *thread);
};

extern const struct backend ptrace_backend, inline_backend;
extern const struct observer targets_observer, stacks_observer, cpu_observer, faults_observer,
    wakeups_observer;

/* Declares EACH, which points in turn to those of LIST that are open and have HOOK. */
#define HOOK_FOREACH(each, list, hook)                                                 \
    for (__typeof__((list) + 0) each = (list); each < (list) + COUNT_OF(list); each++) \
        if (each->self && each->hooks->hook)

/* Calls HOOK of each of LIST, which is a trace's backends or its observers. */
#define NOTIFY(list, hook, ...)                       \
    do {                                              \
        HOOK_FOREACH(each, list, hook)                \
        each->hooks->hook(each->self, ##__VA_ARGS__); \
    } while (0)

/* TRACE has its options, sink and hooks. Returns an error if a hook refuses the options. */
char *trace_open(struct trace *trace);
void trace_close(struct trace *trace);
/* Runs the tick hooks if they are due. */
void trace_tick(struct trace *trace, int64_t now);
/* Delivers names, calls in flight, usage, and whatever is buffered. */
void trace_flush(struct trace *trace);
/* Only what backends and observers hold back, once no process is counted. */
void trace_flush_hooks(struct trace *trace);

/* Starts the process and, if it is COUNTED, the threads that it has. */
void process_start(struct process *process, const struct origin *origin, bool counted);
/* Reports what is under way as unfinished. The threads stay traced. */
void process_end(struct process *process);
/* These three do nothing unless the process is counted. */
void thread_start(struct thread *thread, const struct origin *origin);
void thread_replace_image(struct thread *thread);
void thread_end(struct thread *thread);
