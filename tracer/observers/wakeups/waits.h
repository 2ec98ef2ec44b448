/* Follows one thread's timed waits, and finds the wake-ups among them. */
#pragma once

#include "tracer/observers/wakeups/deadline.h"
#include "tracer/observers/wakeups/suspects.h"
#include "tracer/observers/wakeups/timerfd.h"

struct process_waits {
    bool knows_offsets;
    struct clock_offsets offsets;
    timerfd_list timers;
};

struct wait {
    int64_t start_ns, end_ns;
    int64_t cpu_wait_ns;
};

struct thread_waits {
    const struct thread *thread;
    struct process_waits *process;
    int schedstat;          /* -1 until its first wait */
    int64_t timer_slack_ns; /* as far as it can be followed without privileges */
    int64_t worst_ns;
    int64_t last_deadline_ns, last_woke_ns;
    int64_t stall_ns;                /* the lateness that it is catching up on */
    int64_t cpu_wait_at_last_end_ns; /* when its previous wait returned, or UNMEASURED */
    struct wait last_poll;           /* where it woke, if it goes on to read a timerfd */

    struct {
        const struct syscall_info *info;
        bool is_wait, has_timeout, has_stat;
        struct timeout timeout;
        int64_t entered_ns;
        int64_t cpu_wait_at_entry_ns, cpu_wait_at_return_ns;
        int64_t deadline_ns; /* UNMEASURED unless it ended at one */
        struct proc_stat stat;
    } call;
};

bool waits_need_call(const struct syscall_info *call);

/* Whether CALL, just begun or under way, can end in a wake-up. */
bool waits_call_entered(struct thread_waits *waits, const struct call *call);
/* The thread is still stopped. */
void waits_call_returned(struct thread_waits *waits, const struct call *call);
/* Whether CALL ended in a wake-up. If so, fills in WAKEUP except for cgroup and ran_instead. */
bool waits_call_finished(struct thread_waits *waits, const struct call *call,
                         struct late_wakeup *wakeup);

/* When the thread ends, or takes another tid. */
void waits_close_files(struct thread_waits *waits);
