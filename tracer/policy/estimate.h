/* Estimates the calls that a thread made unseen. Its rate while traced says nothing, since stops
 * slow it. So recent calls are scaled by a counter that the kernel keeps whether traced or not. */
#pragma once

#include "tracer/core/task.h"

enum counter { BY_READS, BY_WRITES, BY_SLEEPS, BY_CPU, COUNTER_COUNT };

struct counters {
    int64_t of[COUNTER_COUNT]; /* or UNMEASURED */
};

struct counters read_counters(pid_t tid);

/* The last so many calls that were seen. */
enum { SAMPLE_SIZE = 256 };
struct call_sample;

struct call_sample *call_sample_new(void);
void call_sample_free(struct call_sample *sample);

/* CPU_NS covers the call and the program's own work before it. */
void call_sample_add(struct call_sample *sample, const struct open_call *open,
                     const struct span *span, int64_t cpu_ns);

/* Delivers weighted spans that stand for what THREAD did between the counters, from SINCE_NS on. */
void emit_estimate(struct call_sample *sample, const struct counters *before,
                   const struct counters *after, int64_t since_ns, const struct thread *thread);
