/* The probes' ticks, as CLOCK_MONOTONIC. */
#pragma once

#include <stdint.h>

struct clock_pair {
    uint64_t ticks;
    int64_t ns;
};

struct tick_scale {
    struct clock_pair first, latest;
    double ns_per_tick;
};

struct tick_scale tick_scale_start(void);
/* The scale gets better the longer ago it was started. */
void tick_scale_refresh(struct tick_scale *scale);

/* Ticks come from the process, so this keeps any value near the time since the start. */
int64_t ticks_to_time(const struct tick_scale *scale, uint64_t ticks);
