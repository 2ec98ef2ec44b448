/* The figures of a set of spans. All zeros is an empty set. */
#pragma once

#include "base/event.h"
#include "base/text.h"
#include "report/profile/capped.h"
#include "report/profile/histogram.h"

enum { WAIT_CLASS_COUNT = WAIT_UNCLEAR + 1, SPAN_KIND_COUNT = SPAN_WAKEUP + 1 };

extern const char *const WAIT_CLASS_NAMES[WAIT_CLASS_COUNT];

bool is_futex(const char *operation);

struct error_count {
    int error;
    int64_t count;
};

struct stats {
    int64_t calls;     /* began and returned while traced */
    int64_t partial;   /* cut by the trace; these add only to total_ns and cpu_ns */
    int64_t estimated; /* how many of calls and partial are estimates */
    int64_t total_ns;
    int64_t cpu_ns;
    int64_t cpu_calls; /* how many of calls and partial cpu_ns covers */
    int64_t bytes;
    struct histogram histogram; /* lacks calls that were counted but not timed */
    struct error_count *errors; /* sorted by number */
    size_t error_kinds;
};

/* A span of UNMEASURED duration is counted but not timed, and its weight is an exact count. */
void stats_add(struct stats *stats, const struct span *span);
void stats_add_errors(struct stats *stats, int error, int64_t count);
void stats_merge(struct stats *into, const struct stats *from);
void stats_clear(struct stats *stats);

/* "ENOENT", or "errno_999" for a number with no name. */
struct short_text error_label(int error);
int64_t stats_errors(const struct stats *stats);
/* The errors that only say "not yet": EAGAIN and EINPROGRESS. */
bool error_is_retry(int error);
int64_t stats_retries(const struct stats *stats);

/* Each may be UNMEASURED. */
int64_t stats_total_ns(const struct stats *stats);
int64_t stats_cpu_ns(const struct stats *stats);
int64_t stats_mean_ns(const struct stats *stats);
