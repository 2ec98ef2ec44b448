/* Reports the calls that stops have shown. */
#pragma once

#include "tracer/backends/ptrace/tracee.h"

/* Lets observers add to SPAN, and emits it if the call is selected. */
void deliver_span(struct thread *thread, const struct stopped_call *stopped, struct span span);

/* The end_call of a tracee's call stack. */
void end_abandoned_call(struct call_stack *stack, struct open_call *open, bool returned);

void report_call_in_flight(struct tracee *tracee);
/* Delivers all open calls as unfinished. They stay open, but unobserved. */
void cut_off_calls(struct tracee *tracee);
