/* Finds which clocks work here, and what each reads for nothing, by tracing a child of our own. */
#pragma once

#include "tracer/backends/ptrace/stopwatch.h"

#include <pthread.h>
#include <stdatomic.h>

/* A host's first perf event takes the kernel 5 to 20 ms to set up. A launched command is not made
 * to wait for that: it starts on a lesser clock, and a short one never needs the better. */
struct calibration {
    int64_t next_step_ns;
    bool has_thread;
    pthread_t thread;
    atomic_bool warm;
    int first_event; /* kept open, so that the kernel stays set up */
};

void calibration_begin(struct calibration *calibration, struct clocks *clocks, bool defer_perf);
/* Returns when it should next be called. */
int64_t calibration_continue(struct calibration *calibration, struct clocks *clocks);
void calibration_end(struct calibration *calibration);
