/* Looks into late wake-ups and delivers them. Searching /proc takes milliseconds, for which no
 * tracee may wait, so a thread of its own does that. */
#pragma once

#include "tracer/observers/wakeups/suspects.h"

struct inquiry;

/* LOG may be NULL, and must outlive the inquiry. NULL if no thread can be started. */
struct inquiry *inquiry_start(struct event_sink sink, const struct switch_log *log);
void inquiry_end(struct inquiry *inquiry);

/* Returns the cgroup of PID's wake-ups, which lasts as long as the inquiry. */
const char *inquiry_watch_cgroup(struct inquiry *inquiry, pid_t pid);

/* Takes over what WAKEUP holds. If they come too fast, the least late go without suspects. */
void inquiry_submit(struct inquiry *inquiry, struct late_wakeup wakeup);

/* Returns once all that was submitted has been delivered. */
void inquiry_flush(struct inquiry *inquiry);
