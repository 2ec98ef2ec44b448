/* Syscalls by name. */
#include "report/sections/text_parts.h"

#include <string.h>

enum { CALLS_EXPLAINED = 3 };

static void write_errors(const struct report *report)
{
    struct query query = {.keys = KEY_OPERATION, .scope = report->scope, .sort = SORT_ERRORS};
    AUTO_TABLE struct table *table = table_of_stats(report->profile, &query);
    for (int retries = 0; retries <= 1; retries++) {
        text_list items = {0};
        ARRAY_FOREACH (row, &table->rows) {
            AUTO_FREE char *errors = summary_errors(&row->stats, retries);
            if (errors)
                ARRAY_PUSH(&items, format_text("%s %s", row->scope.operation, errors));
        }
        show_list(report, retries ? "not ready yet: " : "errors: ", items);
    }
}

/* The first row's description is the title of its histogram, if it has one. */
static void write_descriptions(const struct report *report, const struct table *table)
{
    AUTO_FREE char *line = NULL;
    for (size_t i = 0; i < MIN(table->rows.count, CALLS_EXPLAINED); i++) {
        const struct table_row *row = &table->rows.items[i];
        const char *description = syscall_description(row->scope.operation);
        if (!description || (i == 0 && row->stats.histogram.count > 0))
            continue;
        AUTO_FREE char *item = format_text("%s: %s", row->scope.operation, description);
        if (strlen(line ?: "") + strlen("; ") + strlen(item) <= report->text->width)
            append_item(&line, "; ", "%s", item);
    }
    page_paragraph(report->text, STYLE_FAINT, "", line);
}

/* If every call was idle, the text report ranks the idle ones, and *QUERY is changed to say so. */
static struct table *ranked_or_idle(const struct report *report, struct query *query)
{
    struct table *table = table_of_stats(report->profile, query);
    if (table->rows.count > 0)
        return table;
    table_free(table);
    query->classes = CLASSES_ALL;
    return table_of_stats(report->profile, query);
}

static void write_syscalls(const struct report *report, const struct section *section)
{
    struct query query = section_query(report, section);
    query.mostly =
        !is_detailed(report) && !report->is_trial; /* it scans the profile for each row */
    AUTO_TABLE struct table *table = ranked_or_idle(report, &query);
    enum column_id partial = partial_column(table);
    const enum column_id *brief =
        COLUMN_LIST(COL_SYSCALL, COL_CALLS, partial, COL_ERRORS, COL_TOTAL, COL_CPU, COL_P50,
                    COL_P99, COL_MAX, COL_MOSTLY_ON);
    const enum column_id *detailed =
        COLUMN_LIST(COL_SYSCALL, COL_CALLS, partial, COL_ERRORS, COL_TOTAL, COL_CPU, COL_MIN,
                    COL_P50, COL_P90, COL_P99, COL_MAX, COL_BYTES);
    if (!show_table(report, NULL, table, is_detailed(report) ? detailed : brief))
        return;
    write_errors(report);
    if (query.classes == CLASSES_RANKED)
        show_list(report, IDLE_LABEL, summary_idle(report->profile, &report->scope, false));
    else if (!report->options->rank_idle)
        page_paragraph(report->text, STYLE_PLAIN, "idle: ", "all of this is waiting for work");
    if (!is_detailed(report))
        write_descriptions(report, table);
}

/* The HTML page has no part for each group, so there --by adds to the keys. */
static struct table *syscall_table(const struct report *report, struct query query)
{
    if (report->layout == LAYOUT_HTML && is_detailed(report))
        query.keys = export_keys(SPAN_SYSCALL, report->options->by);
    return table_of_stats(report->profile, &query);
}

const struct section syscalls_section = {
    .query = {.keys = KEY_OPERATION, .mostly = true},
    .table = syscall_table,
    .limit = LIMIT_SYSCALLS,
    .id = "syscalls",
    .title = "Syscalls",
    .description = "Where the time went. Click a row for its histogram, files and processes.",
    .open_first = true,
    .link = {"Most time in", COL_SYSCALL, COL_TOTAL, SORT_TIME},
    .tab = "syscalls",
    .write_text = write_syscalls,
};

static void write_histograms(const struct report *report, const struct section *section)
{
    struct query query = section_query(report, section);
    AUTO_TABLE struct table *table = ranked_or_idle(report, &query);
    show_call_histograms(report, table);
}

const struct section histograms_section = {
    .query.keys = KEY_OPERATION,
    .limit = LIMIT_SYSCALLS,
    .write_text = write_histograms,
};

static bool idle_is_apart(const struct report *report)
{
    return !report->options->rank_idle;
}

const struct section idle_section = {
    .condition = idle_is_apart,
    .query = {.keys = KEY_OPERATION, .classes = CLASSES_IDLE, .mostly = true},
    .id = "idle",
    .title = "Idle",
    .description = "Waiting for work. It is ranked apart, so that it does not bury the work.",
};
