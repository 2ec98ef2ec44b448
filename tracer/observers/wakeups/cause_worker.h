/* A thread that finds the causes of late wake-ups and delivers them. Scanning /proc takes
 * milliseconds, for which no tracee may be kept in a stop. */
#pragma once

#include "tracer/observers/wakeups/suspects.h"

struct cause_worker;

/* Takes over LOG, which may be NULL. NULL, leaving LOG, if no thread can be started. */
struct cause_worker *cause_worker_start(struct event_sink sink, struct switch_log *log);
/* What cannot be explained in time is delivered without suspects. Nothing is delivered later. */
void cause_worker_stop(struct cause_worker *worker);

/* Starts to track the throttling of PID's cgroup. Returns its path, which the worker owns. */
const char *cause_worker_watch_cgroup(struct cause_worker *worker, pid_t pid);

/* Takes over what WAKEUP holds. If they come too fast, the least late go without suspects. */
void cause_worker_submit(struct cause_worker *worker, struct late_wakeup wakeup);

/* Gives it a moment to deliver all that was submitted. */
void cause_worker_flush(struct cause_worker *worker);
