#pragma once

#include "report/profile/profile.h"
#include "syscalls/selection.h"

/* BY_DEFAULT is the overview: all syscalls together, and a line for each process. */
enum grouping { BY_DEFAULT, BY_PROCESS, BY_THREAD, BY_NAME, BY_TARGET, BY_HOST, BY_ALL };

enum sort_key {
    SORT_TIME,
    SORT_CALLS,
    SORT_ERRORS,
    SORT_P99,
    SORT_MAX,
    SORT_CPU,
    SORT_BYTES,
    SORT_NAME
};

enum { SORT_KEY_COUNT = SORT_NAME + 1 };
extern const char *const SORT_NAMES[SORT_KEY_COUNT];

/* All zeros gives the default report. */
struct report_options {
    enum grouping by;
    enum sort_key sort;
    size_t top;                              /* 0: as many as suit the format */
    bool all_histograms;                     /* -H */
    const struct selection *histogram_calls; /* --histogram=SET, or NULL */
    bool rank_idle;
    bool colour;
    size_t width; /* of the terminal, or 0. Text is laid out for 60 to 100 columns. */
    const struct profile *baseline; /* or NULL */
};
