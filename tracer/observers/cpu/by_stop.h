/* Samples with ptrace alone: stops a thread that is on a CPU, and reads its stack. */
#pragma once

#include "tracer/observers/cpu/sampler.h"

/* Asks for a sample if the thread is running. Its schedstat must have just been read. ON_TIME says
 * that the tick came when it was due, so the target's own scheduling did not choose the moment. */
void by_stop_request(const struct sampler *sampler, struct sampled_thread *sampled, bool on_time);

/* Takes the sample that was asked for, now that the thread has stopped. */
void by_stop_sample(struct sampler *sampler, struct sampled_thread *sampled);

/* The thread is ending, and had no perf ring. */
void by_stop_thread_ended(struct sampler *sampler, struct sampled_thread *sampled);
