#include "tracer/backends/inline/ticks.h"

#include "base/clock.h"
#include "tracer/backends/inline/machine.h"

enum { READINGS = 3 };

/* Takes the quickest of a few readings, as any one may be preempted. */
static struct clock_pair read_both_clocks(void)
{
    struct clock_pair best = {0};
    uint64_t narrowest = UINT64_MAX;
    for (int i = 0; i < READINGS; i++) {
        uint64_t before = machine_ticks();
        int64_t ns = now_ns();
        uint64_t width = machine_ticks() - before;
        if (width < narrowest) {
            narrowest = width;
            best = (struct clock_pair){before + width / 2, ns};
        }
    }
    return best;
}

struct tick_scale tick_scale_start(void)
{
    struct clock_pair now = read_both_clocks();
    return (struct tick_scale){.first = now, .latest = now};
}

void tick_scale_refresh(struct tick_scale *scale)
{
    scale->latest = read_both_clocks();
    scale->ns_per_tick = (double)(scale->latest.ns - scale->first.ns) /
                         (double)MAX(scale->latest.ticks - scale->first.ticks, 1);
}

int64_t ticks_to_time(const struct tick_scale *scale, uint64_t ticks)
{
    /* A record can be newer than the latest reading, by as long as one drain takes. */
    double longest = (double)(scale->latest.ns - scale->first.ns + 10 * NS_PER_S);
    double ns = (double)(int64_t)(ticks - scale->first.ticks) * scale->ns_per_tick;
    return scale->first.ns + (int64_t)MAX(0, MIN(ns, longest));
}
