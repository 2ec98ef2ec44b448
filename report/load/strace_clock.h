/* Turns the timestamps of a log into a clock that starts at 0. */
#pragma once

#include "report/load/strace_line.h"

struct log_clock {
    enum stamp_kind kind; /* STAMP_NONE until the first */
    int64_t first_ns;
    int64_t now_ns;
};

/* Advances now_ns to LINE's time, if it has one. */
void log_clock_read(struct log_clock *clock, const struct strace_line *line);
/* When it started by the calendar, or UNMEASURED. A time of day is put on 2 January 1970. */
int64_t log_clock_unix_ns(const struct log_clock *clock);
