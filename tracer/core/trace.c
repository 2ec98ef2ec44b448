#include "tracer/core/trace.h"

#include "tracer/os/interruptible.h"

void trace_wake(struct trace *trace)
{
    pid_t tid = trace->tracer_tid;
    if (tid)
        interruptible_wake(tid);
}

void trace_request_tick(struct trace *trace)
{
    trace->tick_requested = true;
    trace_wake(trace);
}
