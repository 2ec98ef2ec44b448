/* What threads are waiting in, from /proc alone. Attaches to nothing. */
#pragma once

#include "base/event.h"
#include "tracer/options.h"

/* For the processes that OPTIONS' pids, names and follow choose, delivers EVENT_PROCESS_NAMED and
 * then an EVENT_IN_FLIGHT for each thread, with elapsed_ns 0 and the wait in slept_before_ns. A
 * thread outside any call has an operation in brackets, such as "(running)". What cannot be read
 * is an EVENT_WARNING. Returns NULL, or one line on why nothing could, for the caller to free. */
char *report_threads_now(const struct trace_options *options, struct event_sink sink);
