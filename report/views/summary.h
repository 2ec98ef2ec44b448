/* The sentences of a report. The caller frees what they return. */
#pragma once

#include "report/options.h"

/* "postgres 5508: 10 processes, 3.00 s, 66,678 calls" */
char *summary_headline(const struct profile *profile);

/* What a reader must know to trust the figures: the cost of tracing and its cure, the engine and
 * clock, estimates, losses and caveats. Free it with text_list_clear. */
text_list summary_notes(const struct profile *profile);
/* A sentence for each thread whose worst wake-ups recur at a steady period. */
text_list summary_periods(const struct profile *profile);
