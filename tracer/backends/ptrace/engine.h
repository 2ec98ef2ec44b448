/* The state that the parts of the ptrace engine share, and its loop. Only the engine's thread
 * touches it, but for what says otherwise. */
#pragma once

#include "tracer/backends/ptrace/socket_timeout.h"
#include "tracer/backends/ptrace/tasks.h"
#include "tracer/backends/ptrace/wait.h"
#include "tracer/tracer.h"

#include <pthread.h>
#include <stdatomic.h>

/* A process that was attached before, and keeps its serial. */
struct acquaintance {
    pid_t pid;
    uint64_t start_ticks;
    uint64_t serial;
};

/* A new thread that stopped before its creator had told of it. */
struct unclaimed {
    struct stop stop;
    int64_t deadline_ns;
};

struct engine {
    struct trace_context context;
    void *observers[OBSERVER_COUNT];
    bool needed_calls[SYSCALL_COUNT]; /* by an observer */
    bool wants_calls;

    Hash_table *tracees;
    Hash_table *processes;
    LIST_HEAD(, traced_process) all_processes;
    LIST_HEAD(, traced_process) holding;
    LIST_HEAD(, tracee) alarmed;
    ARRAY_OF(struct unclaimed) unclaimed;
    ARRAY_OF(struct acquaintance) acquaintances;
    uint64_t last_serial;

    struct waiter waiter;
    struct clocks clocks;
    struct socket_timeouts socket_timeouts;
    int64_t next_alarm_ns;
    int64_t next_tick_ns;

    bool lacks_syscall_info;
    bool seccomp_precedes_entry; /* before Linux 4.8 */
    bool launching;              /* the command has not reached its exec */
    bool filtered;
    bool releasing;
    bool remarked_on_children;
    pid_t command;

    /* Any thread may use these. */
    atomic_size_t counted_processes;
    atomic_size_t counted_threads;
    atomic_bool tick_requested;
    _Atomic pid_t tid; /* of the engine's thread, or 0 */
    /* Told each wait status of the command. */
    void (*command_changed)(struct engine *engine, int wait_status);
};

/* Returns an error if an observer refuses the options. */
char *engine_open(struct engine *engine, const struct trace_options *options,
                  struct event_sink sink);
void engine_close(struct engine *engine);

/* Ends engine_serve early. Any thread may call it. */
void engine_wake(struct engine *engine);

/* One turn of the loop: serves what is due or ready, waiting until DEADLINE_NS at most. */
void engine_serve(struct engine *engine, int64_t deadline_ns);
/* Serves stops without waiting. Returns how many there were. */
size_t engine_drain(struct engine *engine);

/* Delivers calls in flight, usage, and what observers have buffered. */
void engine_flush(struct engine *engine);

/* The options for PTRACE_SEIZE. */
unsigned long engine_ptrace_options(const struct engine *engine, bool filtered);

void engine_warn(struct engine *engine, const char *text);

extern const struct observer *const all_observers[OBSERVER_COUNT];

#define NOTIFY(engine, hook, ...)                                                \
    do {                                                                         \
        for (int id = 0; id < OBSERVER_COUNT; id++) {                            \
            if ((engine)->observers[id] && all_observers[id]->hook)              \
                all_observers[id]->hook((engine)->observers[id], ##__VA_ARGS__); \
        }                                                                        \
    } while (0)
