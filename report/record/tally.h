/* Events since the last take. A span costs one update, of a cell keyed by all that tells spans
 * apart; dividing the cells into rows, escaping and naming frames wait for tally_finish. */
#pragma once

#include "report/profile/profile.h"

/* When the run began, on the spans' clock and by the calendar. */
struct epoch {
    int64_t start_ns;
    int64_t unix_ns; /* or UNMEASURED */
};

/* Or UNMEASURED. */
int64_t epoch_unix_us(struct epoch epoch, int64_t ns);

struct tally;

/* HOST is escaped. */
struct tally *tally_new(const char *host);
void tally_add(struct tally *tally, const struct event *event, struct epoch epoch);
/* Whether it should be finished soon. Much later, new cells lose their detail. */
bool tally_is_filling(const struct tally *tally);
/* Both free TALLY. */
struct profile *tally_finish(struct tally *tally);
void tally_free(struct tally *tally);
