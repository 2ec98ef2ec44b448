/* Turns events into profiles. Any thread may deliver to its sink; one thread calls the rest. */
#pragma once

#include "report/record/lines.h"

enum outcome_filter { OUTCOME_ANY, OUTCOME_SUCCESSFUL, OUTCOME_FAILED };

struct recorder_options {
    const char *host;            /* NULL: this one */
    enum outcome_filter outcome; /* -z, -Z */
    const char *const *paths;    /* -P, as typed */
    size_t path_count;
    bool lines;      /* -C or --slow: queue a line for each call */
    int64_t slow_ns; /* that took this long or more */
};

struct recorder;

/* The run begins now. OPTIONS are copied. */
struct recorder *recorder_new(const struct recorder_options *options);
void recorder_free(struct recorder *recorder);
struct event_sink recorder_sink(struct recorder *recorder);

/* Overrides the start of the run: START_NS on the spans' clock, which was UNIX_NS (or UNMEASURED)
 * in wall-clock time. For logs, before the first span. */
void recorder_set_start(struct recorder *recorder, int64_t start_ns, int64_t unix_ns);

/* Returns the profile of the events since the last call, up to END_NS on the spans' clock, for the
 * caller to free. It resolves symbols, so the source of the stacks must still exist. Calls in
 * flight appear only in the first take after their delivery, so take once after each flush. */
struct profile *recorder_take(struct recorder *recorder, int64_t end_ns);

/* Readable when there is a warning, or when rows or lines pass their high-water mark. The caller
 * should then print warnings, write lines and call recorder_take, which clears it. If it does not,
 * rows lose their target and thread, and lines are dropped and counted. */
int recorder_descriptor(const struct recorder *recorder);
/* The same test without a syscall, for a source that runs on the thread that takes. */
bool recorder_is_filling(const struct recorder *recorder);

/* Syscalls recorded so far. */
int64_t recorder_calls(struct recorder *recorder);
/* The oldest EVENT_WARNING not yet handed over, escaped, for the caller to free; or NULL. */
char *recorder_next_warning(struct recorder *recorder);

/* Writes the queued lines and empties the queue. It resolves symbols, and does not flush OUT. */
void recorder_write_lines(struct recorder *recorder, struct line_style style, FILE *out);
