/* Tables made from a profile. The caller frees each. A TOP of 0 keeps every row. */
#pragma once

#include "report/views/options.h"
#include "report/views/table.h"

/* What the rows of a table are grouped by. */
enum {
    KEY_OPERATION = 1 << 0,
    KEY_TARGET = 1 << 1,
    KEY_THREAD = 1 << 2,
    KEY_PROCESS = 1 << 3,
    KEY_NAME = 1 << 4,
    KEY_HOST = 1 << 5,
};

enum class_filter { CLASSES_ALL, CLASSES_RANKED, CLASSES_IDLE };

static inline enum class_filter ranked_classes(const struct report_options *options)
{
    return options->rank_idle ? CLASSES_ALL : CLASSES_RANKED;
}

/* Selects rows of a profile. The views of code take ROW_STACK or ROW_SAMPLE. */
struct row_filter {
    enum row_kind kind;
    struct scope scope;
    enum class_filter classes;
};

/* Only calls and total_ns are summed, so there is nothing to free. */
struct stats sum_rows(const struct profile *profile, struct row_filter filter);

struct query {
    enum span_kind kind;
    unsigned keys; /* 0 gives one row of totals. Syscalls go by target or by thread, not both. */
    struct scope scope;
    enum class_filter classes;
    enum sort_key sort;
    size_t top;
    bool mostly; /* add what a syscall is mostly on, or what a process or thread is mostly in */
};

/* The keys that --by adds to a query. */
unsigned grouping_keys(enum grouping by);
/* The same, plus the keys that KIND always has in exports. */
unsigned export_keys(enum span_kind kind, enum grouping by);

/* It has a column for each key, and those from COL_CALLS to COL_BYTES. */
struct table *table_of_stats(const struct profile *profile, const struct query *query);

/* Computes any figure of ROW, whether or not its table has that column. */
struct cell figure_cell(const struct table_row *row, enum column_id id);

/* A line for each process, busiest first; those past TOP are summed by name. It has syscall figures
 * and shares of the process's time: user, kernel, waiting for a CPU, blocked, idle and tracing. */
struct table *table_of_processes(const struct profile *profile,
                                 const struct report_options *options, size_t top);

/* One row of those shares for all the processes in SCOPE, titled in words; none if unmeasured. */
struct table *table_of_time(const struct profile *profile, const struct scope *scope);

/* The slowest calls, replies or faults, or the worst wake-ups with their suspects. */
struct table *table_of_slowest(const struct profile *profile, enum span_kind kind, size_t top);

/* A call that began less than this long ago is not counted as stuck. */
enum { STUCK_AFTER_NS = 50000000 };

/* Whether a call that is not idle has been in flight for much of the profile's time. */
bool has_stuck_call(const struct profile *profile);
/* Calls that have not returned, stuck ones first. Threads that wait in the same way share a row. */
struct table *table_of_in_flight(const struct profile *profile, enum class_filter classes);

/* Self and total time by function, or by library. A syscall's time is the self time of the
 * innermost frame outside the C library. */
struct table *table_of_code(const struct profile *profile, struct row_filter filter,
                            bool by_library, size_t top);

/* Sampled CPU time by process, with the libraries and functions that had most of it. */
struct table *table_of_sampled(const struct profile *profile, size_t top);

/* The stacks with most time, innermost frame first. */
struct table *table_of_stacks(const struct profile *profile, struct row_filter filter, size_t top);

/* A line for each syscall of either run, largest change first. */
struct table *table_of_changes(const struct profile *profile, const struct report_options *options,
                               size_t top);
/* Wall time, CPU time and peak memory of both runs, as text. */
struct table *table_of_run_changes(const struct profile *profile, const struct profile *baseline);

/* What an opened row shows: what ROW selects, by syscall, by target, and by process or thread.
 * WHICH counts those from 0. The table keeps ROW's order and top, and is NULL if it would add
 * nothing. */
enum { BREAKDOWN_COUNT = 3 };
struct table *table_of_breakdown(const struct profile *profile, struct query row, int which);
