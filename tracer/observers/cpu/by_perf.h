/* Samples where the host allows perf events: on a timer of the thread's own CPU time, the kernel
 * copies its registers and the top of its stack to a ring buffer. The thread is never stopped. */
#pragma once

#include "tracer/observers/cpu/sampler.h"

enum perf_access by_perf_probe(void);

/* Does nothing if no more ring buffers can be opened. */
void by_perf_start(struct sampler *sampler, struct sampled_thread *sampled);
/* Drops samples that have not been drained. */
void by_perf_stop(struct sampler *sampler, struct sampled_thread *sampled);

/* Turns the records in the ring into samples. The thread's schedstat must have just been read. */
void by_perf_drain(struct sampler *sampler, struct sampled_thread *sampled);

static inline bool has_ring(const struct sampled_thread *sampled)
{
    return sampled->ring.header != NULL;
}
