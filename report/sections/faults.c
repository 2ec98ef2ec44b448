/* Major page faults. */
#include "report/sections/text_parts.h"

static char *histogram_title(const struct scope *row)
{
    if (row->target)
        return format_text("major faults in %s", row->target);
    if (row->process->pid == 0)
        return format_text("major faults of %s", row->process->title);
    return format_text("major faults of %s %d", row->process->name, row->process->pid);
}

static void write_faults(const struct report *report, const struct section *section)
{
    struct query query = section_query(report, section);
    AUTO_TABLE struct table *files = table_of_stats(report->profile, &query);
    if (!show_table(report, NULL, files, section->columns))
        return;
    query.keys = KEY_PROCESS;
    AUTO_TABLE struct table *processes = table_of_stats(report->profile, &query);
    show_table(report, NULL, processes,
               COLUMN_LIST(COL_HOST, COL_PID, COL_CALLS, COL_TOTAL, COL_MEAN, COL_P99, COL_MAX,
                           COL_PROCESS));
    show_histograms(report, processes, 1, histogram_title);
    show_histograms(report, files, files->rows.count > 1, histogram_title);
}

const struct section faults_section = {
    .condition = scope_is_not_a_thread,
    .query = {.kind = SPAN_FAULT, .keys = KEY_TARGET},
    .limit = LIMIT_CODE,
    .columns = COLUMN_LIST(COL_TARGET, COL_CALLS, COL_TOTAL, COL_MEAN, COL_P50, COL_P99, COL_MAX),
    .id = "faults",
    .title = "Major faults",
    .description = "Waits for a page to be read in, by the file behind it.",
    .open_first = true,
    .slowest_title = "Slowest faults",
    .link = {"Most time in faults on", COL_TARGET, COL_TOTAL, SORT_TIME},
    .tab = "faults",
    .rows = ROW_FAULT,
    .write_text = write_faults,
};
