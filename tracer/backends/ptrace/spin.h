/* Decides how long to spin for the next stop before sleeping. Most of a stop's cost is waking the
 * tracer's core, which a spin avoids; but a spin steals a CPU that someone else may need. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct spinner {
    int cpus;
    int64_t next_load_check_ns;
    int crowding; /* recent checks that found more runnable tasks than CPUs, less the others */
    unsigned misses;
    unsigned turns_to_skip;
};

void spinner_init(struct spinner *spinner);
/* Returns when to give up spinning, which may be NOW. */
int64_t spinner_begin(struct spinner *spinner, int64_t now);
void spinner_end(struct spinner *spinner, bool found_stop);
