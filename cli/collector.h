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
/* Likewise, and leaves no line behind. */
void collect_last(struct collector *collector, int64_t end_ns);
