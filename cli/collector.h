/* Moves what the recorder has into the whole run's profile and the present interval's. */
#pragma once

#include "cli/outputs.h"

struct collector {
    struct outputs *outputs;
    struct recorder *recorder;
    struct profile *total;
    struct profile *interval; /* NULL unless intervals are reported */
    struct profile *screen;   /* likewise for the live view */
};

struct collector collector_new(struct outputs *outputs, const struct recorder_options *options);
void collector_free(struct collector *collector);

/* Also passes on warnings and call lines. END_NS is on the spans' clock. */
void collect(struct collector *collector, int64_t end_ns);
/* Passes on call lines, but leaves the rest until the recorder asks: frames are named when they
 * are collected, and a JIT may write their names only as it exits. */
void collect_if_needed(struct collector *collector, int64_t end_ns);
/* Like collect, and leaves no line behind. */
void collect_last(struct collector *collector, int64_t end_ns);
