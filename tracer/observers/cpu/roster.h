/* Finds the threads that use CPU time, at a cost that does not grow with those that are parked.
 * Busy threads are read often. The rest are searched only when their process's CPU clock has run
 * further than the busy ones explain. */
#pragma once

#include "tracer/os/proc.h"

#include <sys/queue.h>

TAILQ_HEAD(meter_queue, meter);

struct roster_process {
    TAILQ_ENTRY(roster_process) turn;
    struct meter_queue parked;
    size_t parked_count;
    clockid_t clock;
    int64_t clock_ns; /* as last read */
    int64_t explained_ns;
    int64_t next_check;
    size_t left_to_search;
    int64_t clock_before_search;
};

struct meter {
    TAILQ_ENTRY(meter) turn;
    struct roster_process *process;
    pid_t tid;
    int descriptor; /* of its schedstat, or -1 */
    bool busy;
    int64_t moved_at;
    /* As last read. Where the kernel has no schedstat, only cpu_ns moves, in coarse steps. */
    struct proc_schedstat usage;
};

struct roster {
    struct meter_queue busy;
    size_t busy_count;
    size_t descriptor_count;
    TAILQ_HEAD(, roster_process) processes;
    size_t process_count;
};

/* How many busy threads one tick should look at. */
enum { ROSTER_ROUND = 64 };

void roster_init(struct roster *roster);
void roster_add_process(struct roster *roster, struct roster_process *process, pid_t pid);
void roster_remove_process(struct roster *roster, struct roster_process *process);
void roster_add_thread(struct roster *roster, struct roster_process *process, struct meter *meter,
                       pid_t tid);
void roster_remove_thread(struct roster *roster, struct meter *meter);
/* An exec can give a thread another id. */
void roster_renumber(struct roster *roster, struct meter *meter, pid_t tid);

/* The busy thread whose turn it is. There must be one. */
struct meter *roster_next_busy(struct roster *roster);
/* Refreshes meter->usage. Returns whether the thread has run since it was last read. */
bool roster_read(struct roster *roster, struct meter *meter, int64_t now);
/* For a busy thread that is asleep: parks it if it has been so for long, and says so. */
bool roster_rest(struct roster *roster, struct meter *meter, int64_t now);
/* Does a bounded part of the search for parked threads that have used NOTABLE_NS or so. */
void roster_search(struct roster *roster, int64_t now, int64_t notable_ns);
