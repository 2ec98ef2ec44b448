/* Finds the threads that use CPU time, at a cost that does not grow with the number of idle ones.
 * The schedstat of a busy thread is read often. Those of idle threads are read only when their
 * process's CPU clock has advanced more than its busy threads account for. */
#pragma once

#include "tracer/os/proc.h"

#include <sys/queue.h>

TAILQ_HEAD(usage_queue, thread_usage);

struct process_usage {
    TAILQ_ENTRY(process_usage) link;
    struct usage_queue idle;
    size_t idle_count;
    clockid_t clock;
    int64_t clock_ns;     /* as last read */
    int64_t explained_ns; /* how much of that the threads' own readings account for */
    int64_t next_check;
    size_t left_to_search;
    int64_t clock_before_search;
};

struct thread_usage {
    TAILQ_ENTRY(thread_usage) link;
    struct process_usage *process;
    pid_t tid;
    int descriptor; /* of its schedstat, or -1 */
    bool busy;
    int64_t last_ran_at;
    /* As last read. Where the kernel has no schedstat, only cpu_ns moves, in coarse steps. */
    struct proc_schedstat schedstat;
};

struct busy_threads {
    struct usage_queue busy;
    size_t busy_count;
    size_t descriptor_count;
    TAILQ_HEAD(, process_usage) processes;
    size_t process_count;
};

/* How many busy threads one tick should look at. */
enum { THREADS_PER_TICK = 64 };

void busy_threads_init(struct busy_threads *set);
void busy_threads_add_process(struct busy_threads *set, struct process_usage *process, pid_t pid);
void busy_threads_remove_process(struct busy_threads *set, struct process_usage *process);
void busy_threads_add_thread(struct busy_threads *set, struct process_usage *process,
                             struct thread_usage *usage, pid_t tid);
void busy_threads_remove_thread(struct busy_threads *set, struct thread_usage *usage);
/* An exec can give a thread another id. */
void busy_threads_renumber(struct busy_threads *set, struct thread_usage *usage, pid_t tid);

/* The next busy thread, round robin. There must be one. */
struct thread_usage *busy_threads_next(struct busy_threads *set);
/* Refreshes usage->schedstat. Returns whether the thread has run since it was last read. */
bool busy_threads_read(struct busy_threads *set, struct thread_usage *usage, int64_t now);
/* For a busy thread that is asleep: moves it to the idle queue if it has slept for long. Returns
 * whether it did. */
bool busy_threads_demote(struct busy_threads *set, struct thread_usage *usage, int64_t now);
/* Does a bounded part of the search for idle threads that have used about THRESHOLD_NS. */
void busy_threads_search(struct busy_threads *set, int64_t now, int64_t threshold_ns);
