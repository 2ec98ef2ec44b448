/* The slowest single calls. */
#include "report/sections/section.h"

static struct table *slowest_table(const struct report *report, struct query query)
{
    return table_of_slowest(report->profile, SPAN_SYSCALL, query.top);
}

const struct section slowest_section = {
    .table = slowest_table,
    .limit = LIMIT_SLOWEST,
    .columns = COLUMN_LIST(COL_DURATION, COL_START, COL_HOST, COL_PID, COL_TID, COL_SYSCALL,
                           COL_ERRNO, COL_TARGET),
};

static bool has_series(const struct report *report)
{
    return report->profile->series[SPAN_SYSCALL];
}

const struct section timeline_section = {
    .condition = has_series,
    .id = "timeline",
    .title = "Over time",
    .description = "Syscalls by when they returned and how long they took, less idle waiting.",
    .slowest_title = "Slowest calls",
};
