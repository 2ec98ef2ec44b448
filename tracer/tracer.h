/* Turns live processes into events, on a thread of its own. Call all of this but tracer_end from
 * one thread. Errors are lines of raw text without the program's name, for the caller to free. */
#pragma once

#include "base/event.h"
#include "tracer/options.h"

struct tracer;

/* Forks the command, which waits for tracer_start. So that it inherits what it would have had, call
 * this before changing signals or limits and before starting threads. It blocks SIGCHLD, which must
 * stay blocked in every thread. OPTIONS must outlive the tracer. The trace ends by itself FOR_NS
 * after it has started, unless that is 0. */
struct tracer *tracer_new(const struct trace_options *options, int64_t for_ns,
                          struct event_sink sink);

/* Returns NULL once every call from now on will be seen, or else an error and its exit status. */
char *tracer_start(struct tracer *tracer, int *exit_status);

struct tracer_status {
    size_t processes;
    size_t threads;
    bool ended;              /* the last events have been delivered */
    size_t survivors;        /* once ended: processes that lattrace must outlive */
    bool filtered;           /* they run under the filter */
    int command_stop_signal; /* job control has the command stopped; else 0 */
    bool command_ended;
    int command_wait_status;
};

/* Readable when the status has changed in more than its counts; tracer_status clears that. */
int tracer_descriptor(const struct tracer *tracer);
struct tracer_status tracer_status(struct tracer *tracer);

/* The present, or the end of the trace if that is past. */
int64_t tracer_time(const struct tracer *tracer);

/* Returns once usage, calls in flight and everything buffered have been delivered. */
void tracer_flush(struct tracer *tracer);

/* Lets go of attached processes, so that lattrace can be stopped, and takes them up again. */
void tracer_pause(struct tracer *tracer);
char *tracer_resume(struct tracer *tracer);

/* Makes the tracer thread deliver the last events and let go of all it can, even while attaching.
 * That needs nothing more from any other thread. Any thread may call this, and it never waits. */
void tracer_end(struct tracer *tracer);
/* Likewise, and waits for it. Stops of filtered processes are still passed on: wait until the
 * status shows no survivors, and that a command has ended. */
void tracer_finish(struct tracer *tracer);
void tracer_signal_command(struct tracer *tracer, int signal);
/* The command too. */
void tracer_signal_survivors(struct tracer *tracer, int signal);

/* Ends the life of the stacks in events. */
void tracer_free(struct tracer *tracer);
