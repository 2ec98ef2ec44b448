/* A trace of live processes, from its start to lattrace's exit. */
#pragma once

#include "cli/collector.h"
#include "cli/job.h"
#include "report/live/live.h"
#include "tracer/tracer.h"

/* Returns lattrace's wait status: a launched command's own, unless lattrace failed. */
int run_session(const struct options *options, struct outputs *outputs);

/* The rest is shared by its two halves: trace.c, then shutdown.c once the report is due. */

struct session {
    const struct options *options;
    struct outputs *outputs;
    struct console *console;
    struct collector collector;
    struct tracer *tracer;
    struct tracer_status status;
    struct live_view *live; /* or NULL */
    struct job job;
    int64_t start_ns, interval_start_ns;
    int ending_signal; /* 0 unless a signal ended the trace */
};

/* Waits for an event or until DEADLINE_NS, and updates the status. Returns true if a stop signal is
 * pending and it is safe to call session_stop. */
bool session_wait(struct session *session, int64_t deadline_ns, bool tracing);
/* Returns when lattrace is continued. */
void session_stop(struct session *session);

/* Sends SIGNAL to the launched processes, unless the terminal has sent it to them already. */
void session_forward_signal(struct session *session, struct job_signal signal);

/* Returns when the trace should end. */
void trace_until_done(struct session *session);

/* Reports the interval that ends at END_NS, and begins the next. */
void report_interval(struct session *session, int64_t end_ns);

/* Waits for the report's readers and the launched processes. Returns whether all was written. */
bool wait_for_shutdown(struct session *session);
