/* Turns the engine's calls into events. */
#pragma once

#include "tracer/backends/ptrace/tasks.h"

/* If not RETURNED, the call is cut off where it has got to. */
struct span span_of_call(const struct open_call *open, bool returned);

/* Lets observers add to SPAN, and delivers it if the call is selected. */
void deliver_span(struct tracee *tracee, const struct open_call *open, struct span span);

void report_call_in_flight(struct tracee *tracee);
/* Delivers all open calls as unfinished. They stay open, but unobserved. */
void cut_off_calls(struct tracee *tracee);
