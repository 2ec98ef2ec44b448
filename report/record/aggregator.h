/* Sums the events since the last recorder_take. To keep delivery cheap, a span updates one
 * aggregate, keyed by all of its attributes. Splitting aggregates into rows, escaping text and
 * resolving symbols are left to aggregator_finish. */
#pragma once

#include "report/profile/profile.h"

/* When the run began, on the spans' clock and by the calendar. */
struct epoch {
    int64_t start_ns;
    int64_t unix_ns; /* or UNMEASURED */
};

/* Or UNMEASURED. */
int64_t epoch_unix_us(struct epoch epoch, int64_t ns);

struct aggregator;

/* HOST is escaped. */
struct aggregator *aggregator_new(const char *host);
void aggregator_add(struct aggregator *aggregator, const struct event *event, struct epoch epoch);
/* Whether it is past its high-water mark. At its maximum, new spans lose their target, thread and
 * stack. */
bool aggregator_is_filling(const struct aggregator *aggregator);
/* Both free AGGREGATOR. */
struct profile *aggregator_finish(struct aggregator *aggregator);
void aggregator_free(struct aggregator *aggregator);
