/* One run of the tracer: what all its processes, backends and observers share. Only the tracer
 * thread touches it, except where noted. */
#pragma once

#include "base/event.h"
#include "base/lookup.h"
#include "base/memory.h"
#include "tracer/options.h"

#include <stdatomic.h>
#include <sys/queue.h>

/* Hooks run in this order: the backends', then the observers'. */
enum backend_id { BACKEND_PTRACE, BACKEND_INLINE, BACKEND_COUNT };
enum observer_id {
    OBSERVER_TARGETS,
    OBSERVER_STACKS,
    OBSERVER_CPU,
    OBSERVER_FAULTS,
    OBSERVER_WAKEUPS,
    OBSERVER_COUNT
};

struct trace {
    const struct trace_options *options;
    struct event_sink sink;

    /* SELF is what the open hook returned. If it is NULL, no other hook runs. */
    struct {
        const struct backend *hooks;
        void *self;
    } backends[BACKEND_COUNT];
    struct {
        const struct observer *hooks;
        void *self;
    } observers[OBSERVER_COUNT];
    struct policy *policy;
    bool needed_calls[SYSCALL_COUNT]; /* by an observer, whether selected or not */
    bool wants_calls;                 /* some call is selected or needed */

    Hash_table *threads_by_id;
    Hash_table *processes_by_id;
    LIST_HEAD(, process) processes;
    uint64_t last_serial;

    LIST_HEAD(, thread) timers;
    int64_t next_timer_ns;
    int64_t next_tick_ns;

    bool has_schedstat; /* the kernel has shown some thread's wait for a CPU */
    bool filtered;      /* the command runs under lattrace's seccomp filter */
    bool detaching;     /* counting is over */

    /* Any thread may use these. */
    atomic_size_t counted_processes;
    atomic_size_t counted_threads;
    atomic_bool tick_requested;
    atomic_bool ending;       /* the trace is to end: start nothing that takes long */
    _Atomic pid_t tracer_tid; /* or 0 */
};

/* Ends the tracer thread's wait for a stop. Any thread may call this, and the next. */
void trace_wake(struct trace *trace);
/* Makes the tick hooks run soon. */
void trace_request_tick(struct trace *trace);
