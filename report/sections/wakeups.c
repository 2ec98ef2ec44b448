/* Late wake-ups. */
#include "report/sections/text_parts.h"

enum { WORST_WAKEUPS = 5 };

static char *histogram_title(const struct scope *row)
{
    return format_text("lateness of %s %d", row->thread, row->tid);
}

static void write_wakeups(const struct report *report, const struct section *section)
{
    struct query query = section_query(report, section);
    if (query.sort == SORT_TIME)
        query.sort = SORT_MAX;
    AUTO_TABLE struct table *table = table_of_stats(report->profile, &query);
    show_table(report, "Lateness past the deadline that each thread asked for", table,
               section->columns);
    show_histograms(report, table, 1, histogram_title);
}

const struct section wakeups_section = {
    .query = {.kind = SPAN_WAKEUP, .keys = KEY_THREAD},
    .sentences = summary_periods,
    .limit = LIMIT_CODE,
    .columns = COLUMN_LIST(COL_HOST, COL_PID, COL_TID, COL_THREAD, COL_CALLS, COL_MEAN, COL_P50,
                           COL_P99, COL_MAX),
    .id = "wakeups",
    .title = "Wake-ups",
    .description = "How late each thread ran, past the deadline that it asked for.",
    .open_first = true,
    .slowest_title = "Worst wake-ups",
    .link = {"Worst late wake-up", COL_THREAD, COL_MAX, SORT_MAX},
    .tab = "wake-ups",
    .rows = ROW_WAKEUP,
    .write_text = write_wakeups,
};

static struct table *worst_table(const struct report *report, struct query query)
{
    return table_of_slowest(report->profile, SPAN_WAKEUP, MIN(query.top, WORST_WAKEUPS));
}

const struct section worst_wakeups_section = {
    .table = worst_table,
    .sentences = summary_periods,
    .limit = LIMIT_CODE,
    .columns = COLUMN_LIST(COL_DURATION, COL_START, COL_HOST, COL_TID, COL_THREAD, COL_CPU_NUMBER,
                           COL_POLICY, COL_TIMER_SLACK, COL_TIMER_WAIT, COL_CPU_WAIT),
};
