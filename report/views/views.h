/* Tables made from a profile. The caller frees each. A TOP of 0 keeps every row. */
#pragma once

#include "report/views/options.h"
#include "report/views/table.h"

/* What tells the rows of a table apart. */
enum {
    KEY_OPERATION = 1 << 0,
    KEY_TARGET = 1 << 1,
    KEY_THREAD = 1 << 2,
    KEY_PROCESS = 1 << 3,
    KEY_NAME = 1 << 4,
    KEY_HOST = 1 << 5,
};

enum class_filter { CLASSES_ALL, CLASSES_RANKED, CLASSES_IDLE };

struct query {
    enum span_kind kind;
    unsigned keys; /* 0 gives one row of totals. Syscalls go by target or by thread, not both. */
    struct scope scope;
    enum class_filter classes;
    enum sort_key sort;
    size_t top;
    bool untimed; /* quicker, for a caller that needs no histograms or percentiles */
    bool mostly;  /* add what a syscall is mostly on, or what a process or thread is mostly in */
};

/* The keys that --by adds to a query. */
unsigned grouping_keys(enum grouping by);
/* Those, and the ones that a kind of span always has. */
unsigned export_keys(enum span_kind kind, enum grouping by);

/* Columns: those of the keys (host, pid, tid, name, thread, process, target), then calls, partial,
 * errors, retries, total_ns, idle_ns, cpu_ns, mean_ns, min_ns, p50_ns, p90_ns, p99_ns, max_ns,
 * bytes and perhaps mostly. Its errors leave out the retries. */
struct table *table_of_stats(const struct profile *profile, const struct query *query);

/* The cell of table_of_stats with that key, for any figure. */
struct cell figure_cell(const struct table_row *row, const char *key);

/* A line for each process, busiest first; those past TOP are summed by name. It has syscall figures
 * and shares of the process's time: user, kernel, waiting for a CPU, blocked, idle and tracing. */
struct table *table_of_processes(const struct profile *profile,
                                 const struct report_options *options, size_t top);

/* One row of those shares for all the processes in SCOPE, titled in words; none if unmeasured. */
struct table *table_of_time(const struct profile *profile, const struct scope *scope);

/* The slowest calls, replies or faults, or the worst wake-ups with their suspects. */
struct table *table_of_slowest(const struct profile *profile, enum span_kind kind, size_t top);

/* A call that began less than this long ago is most likely just passing. */
enum { PASSING_NS = 50000000 };

/* Calls that have not returned, with like threads folded; those that are stuck come first. */
struct table *table_of_in_flight(const struct profile *profile, enum class_filter classes);

struct stack_query {
    enum row_kind kind; /* ROW_STACK or ROW_SAMPLE */
    struct scope scope;
    enum class_filter classes;
};

/* Self and total time by function, or by library. A syscall's time is the self time of the
 * innermost frame outside the C library. */
struct table *table_of_code(const struct profile *profile, const struct stack_query *query,
                            bool by_library, size_t top);

/* Sampled CPU time by process, with the libraries and functions that had most of it. */
struct table *table_of_sampled(const struct profile *profile, size_t top);

/* The stacks with most time, innermost frame first. */
struct table *table_of_stacks(const struct profile *profile, const struct stack_query *query,
                              size_t top);

/* A line for each syscall of either run, largest change first. */
struct table *table_of_changes(const struct profile *profile, const struct report_options *options,
                               size_t top);
/* Wall time, CPU time and peak memory of both runs, as text. */
struct table *table_of_run_changes(const struct profile *profile, const struct profile *baseline);
