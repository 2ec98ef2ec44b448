/* How long peers took to reply. */
#include "report/sections/section.h"

/* An event loop's calls are all fast even when its peers are slow. */
static bool replies_dominate(const struct report *report)
{
    enum { FACTOR = 10 };
    struct row_filter calls = {ROW_SYSCALL, .classes = ranked_classes(report->options)};
    struct row_filter replies = {ROW_REPLY, .classes = calls.classes};
    return report->layout == LAYOUT_OVERVIEW &&
           sum_rows(report->profile, replies).total_ns / FACTOR >
               sum_rows(report->profile, calls).total_ns;
}

static char *histogram_title(const struct scope *row)
{
    return format_text("replies of %s", row->target);
}

const struct section replies_section = {
    .condition = scope_is_not_a_thread,
    .is_urgent = replies_dominate,
    .query = {.kind = SPAN_REPLY, .keys = KEY_TARGET},
    .limit = LIMIT_TARGETS,
    .columns = COLUMN_LIST(COL_TARGET, COL_CALLS, COL_TOTAL, COL_P50, COL_P99, COL_MAX),
    .histogram_title = histogram_title,
    .id = "replies",
    .title = "Replies",
    .description = "How long each peer took, from a request written to the first data read.",
    .open_first = true,
    .slowest_title = "Slowest replies",
    .link = {"Most waiting for replies from", COL_TARGET, COL_TOTAL, SORT_TIME},
    .tab = "replies",
    .rows = ROW_REPLY,
};
