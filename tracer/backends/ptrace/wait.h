/* Finds tracees that have stopped. Stops are peeked at and left in place: one that a wait has
 * consumed loses its signal if lattrace dies before passing it on. */
#pragma once

#include "tracer/backends/ptrace/spin.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum stop_kind {
    STOP_SYSCALL,
    STOP_SECCOMP,
    STOP_CLONE,
    STOP_EXEC,
    STOP_EXITING,
    STOP_TRAP, /* after an interrupt, a clone or a SIGCONT */
    STOP_GROUP,
    STOP_SIGNAL,
    STOP_GONE,
};

struct stop {
    enum stop_kind kind;
    pid_t tid;
    int signal;      /* of STOP_SIGNAL and STOP_GROUP */
    int wait_status; /* as waitpid gives it */
    bool consumed;
    int64_t seen_ns;
};

enum { BUSY_THREADS = 32 };

struct waiter {
    bool can_peek; /* at threads, which waitid cannot before Linux 4.7 */
    bool has_children;
    bool has_timer;
    bool uses_sigchld; /* each stop sends a SIGCHLD */
    /* waitid for any tracee walks them all, so with many it is called on the busy ones' tids. */
    struct busy_thread {
        pid_t tid;
        int64_t seen_ns;
    } busy[BUSY_THREADS];
    size_t busy_count;
    bool scan_due;
    int64_t next_scan_ns;
    struct spinner spinner;
};

struct stop_server {
    /* Must resume or consume the stop. */
    void (*serve)(void *context, struct stop *stop);
    /* Serves each tracee that peek_stop finds stopped. Returns how many. */
    size_t (*sweep)(void *context);
    void *context;
};

/* On the thread that will wait. */
void waiter_init(struct waiter *waiter);
void waiter_end(void);

/* Whether each stop sends a SIGCHLD, until the next waiter_serve. It costs the tracee a
 * microsecond. */
void waiter_use_sigchld(struct waiter *waiter, bool uses_sigchld);

/* Serves the stops that are ready, each thread in its turn. If there are none, waits for one, for
 * DEADLINE_NS, or for interruptible_wake. */
void waiter_serve(struct waiter *waiter, size_t thread_count, int64_t deadline_ns,
                  const struct stop_server *server);

/* Serves every stop that is ready, whatever it costs to look. Returns how many. */
size_t waiter_drain(struct waiter *waiter, size_t thread_count, const struct stop_server *server);

/* Takes the stop out of sight of further waits. The tracee stays stopped. */
void consume_stop(struct stop *stop);

/* The stop that TID is in and has not been served for, where that can be seen without harm. */
bool peek_stop(struct waiter *waiter, pid_t tid, struct stop *stop);

bool is_our_tracee(const struct waiter *waiter, pid_t tid);
