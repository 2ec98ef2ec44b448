/* The tracer thread's loop. */
#pragma once

#include "tracer/backends/ptrace/tracee.h"

/* One turn: serves what is due or ready, waiting until DEADLINE_NS at most. trace_wake ends it. */
void loop_once(struct ptracer *ptracer, int64_t deadline_ns);
/* Serves stops without waiting. Returns how many there were. */
size_t loop_drain(struct ptracer *ptracer);
/* Likewise for just these threads, which is cheap however many others there are. */
size_t loop_serve_tids(struct ptracer *ptracer, const pid_t *tids, size_t count);
/* Turns until no process is to be held, or for TIMEOUT_NS. */
void loop_until_holds_end(struct ptracer *ptracer, int64_t timeout_ns);
