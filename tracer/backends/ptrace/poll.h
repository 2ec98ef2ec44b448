/* Decides how long to spin for the next stop before sleeping. Most of a stop's cost is waking the
 * tracer's core, which a spin avoids; but a spin steals a CPU that someone else may need. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct poller {
    int cpus;
    int64_t next_census_ns;
    int crowding; /* recent looks that found more runnable tasks than CPUs, less the others */
    unsigned misses;
    unsigned turns_to_skip;
};

void poller_init(struct poller *poller);
/* Returns when to give up spinning, which may be NOW. */
int64_t poller_begin(struct poller *poller, int64_t now);
void poller_end(struct poller *poller, bool found_stop);
