/* The sentences of a report. The caller frees what they return. */
#pragma once

#include "report/views/views.h"

/* "postgres 5508: 10 processes, 3.00 s, 66,678 calls" */
char *summary_headline(const struct profile *profile);

/* "ENOENT 12, EACCES 1", commonest first, of the failures or of the retries. NULL if none. */
char *summary_errors(const struct stats *stats, bool retries);

/* "user CPU 40%, kernel CPU 12%, ..." for the processes in SCOPE. NULL if unmeasured. */
char *summary_time(const struct profile *profile, const struct scope *scope);

#define IDLE_LABEL "idle, not ranked: "
/* "futex 30.0 s in 30 calls" for each idle syscall, or if BRIEF only "futex 30.0 s". */
text_list summary_idle(const struct profile *profile, const struct scope *scope, bool brief);

/* A constant, or NULL. OPERATION may be NULL. */
const char *syscall_description(const char *operation);

/* "CPU time, estimated from 412 samples: 0.38 cores on average" */
char *summary_samples(const struct profile *profile, const struct scope *scope);

/* True for a profile from --now. */
bool has_only_calls_in_flight(const struct profile *profile);

/* What a reader must know to trust the figures: losses, estimates, the cost of tracing, fallbacks
 * and caveats. Free lists with text_list_clear. */
text_list summary_warnings(const struct profile *profile);
/* The engine, its clock and the clock's resolution, or NULL. */
char *summary_clock(const struct profile *profile);
/* A sentence for each thread whose worst wake-ups recur at a steady period. */
text_list summary_periods(const struct profile *profile);
