/* Moves what the recorder has into the whole run's profile and the present interval's. */
#pragma once

#include "cli/outputs.h"

struct collector {
    struct outputs *outputs;
    struct recorder *recorder;
    struct profile *total;
    struct profile *interval; /* NULL unless intervals are reported */
    struct profile *screen;   /* NULL unless the live view is open */
};

struct collector collector_new(struct outputs *outputs, const struct recorder_options *options);
void collector_free(struct collector *collector);

/* Also passes on warnings and call lines. END_NS is on the spans' clock. */
void collect(struct collector *collector, int64_t end_ns);
/* Passes on call lines, but collects only if the recorder is filling up. Collecting resolves
 * symbols, and a JIT may write its perf map only as it exits. */
void collect_if_needed(struct collector *collector, int64_t end_ns);
/* Like collect, but writes every line even if a reader is behind. */
void collect_last(struct collector *collector, int64_t end_ns);
