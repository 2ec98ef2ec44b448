/* Sends the report events about a trace's tasks and their calls. */
#pragma once

#include "tracer/core/task.h"

/* These fill in whom the event is about. */
void emit_process_event(const struct process *process, struct event event);
void emit_thread_event(const struct thread *thread, struct event event);

/* A sentence for the report. PROCESS may be NULL. */
void emit_caveat(const struct trace *trace, const struct process *process, const char *format, ...)
    PRINTF_LIKE(3);
/* One that the user should also see at once. */
void emit_warning(const struct trace *trace, const char *text);

/* If not RETURNED, the span ends where the call has got to. */
struct span span_of_call(const struct open_call *open, bool returned);
void emit_span(const struct thread *thread, const struct span *span);

/* Reports a change of name or title. */
void process_refresh_name(struct process *process);
/* Likewise for the thread and its process, if one is likely now that CALL has returned. */
void thread_refresh_name(struct thread *thread, const struct call *call);
