/* Samples with ptrace alone: stops a thread that is on a CPU, and reads its stack. */
#pragma once

#include "tracer/observers/cpu/sampler.h"

/* Asks for a sample if the thread is running. Its meter must be fresh. PUNCTUAL says that the tick
 * came when it was due, and so at a moment that the target had no part in choosing. */
void by_stop_look(const struct sampler *sampler, struct subject *subject, bool punctual);

/* The thread has stopped. */
void by_stop_answer(struct sampler *sampler, struct subject *subject);

/* The thread is ending, and had no feed. */
void by_stop_bequeath(struct sampler *sampler, struct subject *subject);
