/* Samples where the host allows perf events: on a timer of the thread's own CPU time, the kernel
 * copies its registers and the top of its stack to a feed. The thread is never stopped. */
#pragma once

#include "tracer/observers/cpu/sampler.h"

enum perf_access by_perf_probe(void);

/* Does nothing if no more feeds are to be had. */
void by_perf_start(struct sampler *sampler, struct subject *subject);
/* Drops samples that have not been drained. */
void by_perf_stop(struct sampler *sampler, struct subject *subject);

/* The thread's meter must be fresh. */
void by_perf_drain(struct sampler *sampler, struct subject *subject);

static inline bool has_feed(const struct subject *subject)
{
    return subject->feed.header != NULL;
}
