/* Syscalls by the file or peer that they were made on. */
#include "report/sections/text_parts.h"

static void write_targets(const struct report *report, const struct section *section)
{
    struct query query = section_query(report, section);
    query.keys |= KEY_OPERATION;
    query.mostly = false;
    AUTO_TABLE struct table *table = table_of_stats(report->profile, &query);
    show_table(report, NULL, table,
               COLUMN_LIST(COL_SYSCALL, COL_CALLS, partial_column(table), COL_ERRORS, COL_TOTAL,
                           COL_P50, COL_P99, COL_MAX, COL_BYTES, COL_TARGET));
    if (report->layout != LAYOUT_BY_TARGET)
        return;
    if (!report->options->rank_idle) {
        query.classes = CLASSES_IDLE;
        AUTO_TABLE struct table *idle = table_of_stats(report->profile, &query);
        show_table(
            report, "Idle, not ranked", idle,
            COLUMN_LIST(COL_SYSCALL, COL_CALLS, COL_TOTAL, COL_P50, COL_P99, COL_MAX, COL_TARGET));
    }
    show_call_histograms(report, table);
}

const struct section targets_section = {
    .condition = scope_is_not_a_thread,
    .query = {.keys = KEY_TARGET, .mostly = true},
    .limit = LIMIT_TARGETS,
    .id = "targets",
    .title = "Files and peers",
    .description = "The time in syscalls, by what they were made on.",
    .link = {"Most time on", COL_TARGET, COL_TOTAL, SORT_TIME},
    .tab = "targets",
    .write_text = write_targets,
};
