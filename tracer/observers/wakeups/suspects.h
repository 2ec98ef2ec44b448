/* Says what may have made a thread late. */
#pragma once

#include "base/clock.h"
#include "tracer/observers/wakeups/proc_snapshot.h"
#include "tracer/os/proc.h"

/* Suspects are sought for wake-ups this late. */
#define SUSPICIOUS_NS (200 * NS_PER_US)

/* A copy of all that describes a wake-up, valid after the thread has run on or exited. */
struct late_wakeup {
    struct process_identity process;
    struct thread_identity thread;
    struct span span;
    bool has_detail;             /* else nothing below is known */
    struct wakeup_detail detail; /* without its policy and suspects */
    struct proc_stat stat;       /* of the thread as it woke */
    int64_t polling_slack_ns;
    int64_t overdue_ns;     /* how long after the deadline it asked to wait */
    const char *cgroup;     /* or NULL */
    cpu_shares ran_instead; /* the tasks that ran on its CPU while it was late */
};

struct evidence {
    const struct switch_log *log; /* NULL without privileges */
    const struct proc_snapshot *before, *after;
    int64_t throttled_ns; /* between those two */
};

/* Delivers WAKEUP with its suspects, or with none if EVIDENCE is NULL, and frees what it holds. */
void deliver_wakeup(const struct event_sink *sink, struct late_wakeup *wakeup,
                    const struct evidence *evidence);

bool is_realtime(int policy);
