/* A line for each call: queued raw by the tracer's threads, and written by the reporting one. */
#pragma once

#include "report/record/aggregator.h"

#include <stdio.h>

enum time_style { TIME_DEFAULT, TIME_SECONDS, TIME_MICROSECONDS, TIME_UNIX }; /* -t, -tt, -ttt */

struct line_style {
    enum time_style time;
    bool json;
};

/* All zeros is an empty queue. */
struct line_queue {
    char *bytes;
    size_t used;
};

/* False if the queue is full. */
bool line_queue_add(struct line_queue *queue, const struct event *event, struct epoch epoch);
bool line_queue_is_filling(const struct line_queue *queue);
/* Empties the queue, and keeps its memory. */
void line_queue_write(struct line_queue *queue, struct line_style style, FILE *out);
