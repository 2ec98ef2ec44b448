/* The parts of the text report that are about syscalls. */

#include "report/formats/sections.h"
#include "report/views/summary.h"

#include <string.h>

enum { CALLS_EXPLAINED = 3 };

struct query report_query(const struct text_report *report, enum span_kind kind, unsigned keys,
                          size_t top)
{
    return (struct query){
        .kind = kind,
        .keys = keys,
        .scope = report->scope,
        .classes = report->options->rank_idle ? CLASSES_ALL : CLASSES_RANKED,
        .sort = report->options->sort,
        .top = top,
    };
}

static const char *description_of(const char *operation)
{
    const struct syscall_info *call = operation ? syscall_by_name(operation) : NULL;
    return call ? call->description : NULL;
}

void write_list(struct text_report *report, const char *label, text_list *items)
{
    const size_t room_for_more = strlen("; 99 more");
    AUTO_FREE char *line = NULL;
    for (size_t i = 0; i < items->count; i++) {
        size_t wanted = strlen(label) + text_width(line ?: "") + strlen("; ") +
                        text_width(items->items[i]) + (i + 1 < items->count ? room_for_more : 0);
        if (line && !report->detailed && wanted > report->page.width) {
            append_item(&line, "; ", "%zu more", items->count - i);
            break;
        }
        append_item(&line, "; ", "%s", items->items[i]);
    }
    page_paragraph(&report->page, INK_PLAIN, label, line);
    text_list_clear(items);
}

static void write_errors(struct text_report *report)
{
    struct query query = report_query(report, SPAN_SYSCALL, KEY_OPERATION, 0);
    query.classes = CLASSES_ALL;
    query.sort = SORT_ERRORS;
    query.untimed = true;
    AUTO_TABLE struct table *table = table_of_stats(report->profile, &query);
    for (int retries = 0; retries <= 1; retries++) {
        text_list items = {0};
        ARRAY_FOREACH (row, &table->rows) {
            AUTO_FREE char *errors = summary_errors(&row->stats, retries);
            if (errors)
                ARRAY_PUSH(&items, format_text("%s %s", row->scope.operation, errors));
        }
        write_list(report, retries ? "not ready yet: " : "errors: ", &items);
    }
}

static void write_idle(struct text_report *report)
{
    struct query query = report_query(report, SPAN_SYSCALL, KEY_OPERATION, 0);
    query.classes = CLASSES_IDLE;
    query.sort = SORT_TIME;
    query.untimed = true;
    AUTO_TABLE struct table *table = table_of_stats(report->profile, &query);
    text_list items = {0};
    ARRAY_FOREACH (row, &table->rows) {
        const struct stats *stats = &row->stats;
        char *item = format_text("%s %s%s", row->scope.operation, stats->estimated ? "~" : "",
                                 format_duration(stats->total_ns).text);
        if (stats->calls)
            append_item(&item, " ", "in %s call%s", format_count(stats->calls).text,
                        plural(stats->calls));
        ARRAY_PUSH(&items, item);
    }
    write_list(report, "idle, not ranked: ", &items);
}

/* The first is explained above its histogram. */
static void write_meanings(struct text_report *report, const struct table *table)
{
    AUTO_FREE char *line = NULL;
    for (size_t i = 0; i < MIN(table->rows.count, CALLS_EXPLAINED); i++) {
        const struct table_row *row = &table->rows.items[i];
        const char *description = description_of(row->scope.operation);
        if (!description || (i == 0 && row->stats.histogram.count > 0))
            continue;
        AUTO_FREE char *item = format_text("%s: %s", row->scope.operation, description);
        if (strlen(line ?: "") + strlen("; ") + strlen(item) <= report->page.width)
            append_item(&line, "; ", "%s", item);
    }
    page_paragraph(&report->page, INK_FAINT, "", line);
}

/* Else a row's time would seem to come from no calls. */
static bool has_only_partial_calls(const struct table *table)
{
    ARRAY_FOREACH (row, &table->rows) {
        if (row->stats.calls == 0 && row->stats.partial > 0)
            return true;
    }
    return false;
}

static void write_figures(struct text_report *report, const struct table *table, const char *lead,
                          const char *tail)
{
    AUTO_FREE char *keys = format_text("%s calls %s errors total_ns %s", lead,
                                       has_only_partial_calls(table) ? "partial" : "", tail);
    page_gap(&report->page);
    page_table(&report->page, table, keys);
}

struct table *write_syscalls(struct text_report *report)
{
    struct query query = report_query(report, SPAN_SYSCALL, KEY_OPERATION, report->room.syscalls);
    query.mostly = !report->detailed;
    struct table *table = table_of_stats(report->profile, &query);
    bool all_idle = table->rows.count == 0;
    if (all_idle) {
        table_free(table);
        query.classes = CLASSES_ALL;
        table = table_of_stats(report->profile, &query);
    }
    if (table->rows.count == 0)
        return table;
    write_figures(report, table, "name",
                  report->detailed ? "cpu_ns min_ns p50_ns p90_ns p99_ns max_ns bytes"
                                   : "cpu_ns p50_ns p99_ns max_ns mostly");
    write_errors(report);
    if (all_idle)
        page_paragraph(&report->page, INK_PLAIN, "idle: ", "all of this is waiting for work");
    else if (!report->options->rank_idle)
        write_idle(report);
    if (!report->detailed)
        write_meanings(report, table);
    return table;
}

void write_titled_histogram(struct text_report *report, const char *title,
                            const struct table_row *row)
{
    static const char *const figures[][2] = {
        {"min", "min_ns"}, {"mean", "mean_ns"}, {"p90", "p90_ns"}};
    static const struct column duration = {.type = COLUMN_DURATION};
    if (row->stats.histogram.count == 0)
        return;
    AUTO_FREE char *text = NULL;
    for (size_t i = 0; i < COUNT_OF(figures) && row->stats.histogram.count > 1; i++) {
        struct cell cell = figure_cell(row, figures[i][1]);
        AUTO_FREE char *value = cell_text(&duration, &cell);
        append_item(&text, ", ", "%s %s", figures[i][0], value);
    }
    if (row->stats.bytes)
        append_item(&text, ", ", "%s", format_bytes(row->stats.bytes).text);
    AUTO_FREE char *line = format_text("%s%s%s", title, text ? "; " : "", text ?: "");
    page_gap(&report->page);
    page_paragraph(&report->page, INK_HEADING, "", line);
    page_histogram(&report->page, &row->stats, row->resolution_ns, report->room.histogram);
}

static void write_call_histogram(struct text_report *report, const struct table_row *row)
{
    const char *description = description_of(row->scope.operation);
    AUTO_FREE char *title = copy_text(row->scope.operation);
    if (row->scope.target)
        append_item(&title, " on ", "%s", row->scope.target);
    else if (description)
        append_item(&title, ": ", "%s", description);
    write_titled_histogram(report, title, row);
}

static bool is_asked_for(const struct report_options *options, const struct table_row *row)
{
    return options->histogram_calls &&
           selection_has_name(options->histogram_calls, row->scope.operation);
}

/* Calls of --histogram=SET have one even if they are idle, or were cut from the table. */
static void write_asked_histograms(struct text_report *report)
{
    struct query query = report_query(report, SPAN_SYSCALL, KEY_OPERATION, 0);
    query.classes = CLASSES_ALL;
    AUTO_TABLE struct table *table = table_of_stats(report->profile, &query);
    ARRAY_FOREACH (row, &table->rows) {
        if (is_asked_for(report->options, row))
            write_call_histogram(report, row);
    }
}

void write_histograms(struct text_report *report, const struct table *syscalls)
{
    const struct report_options *options = report->options;
    bool has_one = false;
    ARRAY_FOREACH (row, &syscalls->rows) {
        if (row->rest || (has_one && !options->all_histograms))
            break;
        has_one |= row->stats.histogram.count > 0;
        if (!is_asked_for(options, row))
            write_call_histogram(report, row);
    }
    if (options->histogram_calls)
        write_asked_histograms(report);
}

void write_targets(struct text_report *report)
{
    if (report->scope.thread)
        return;
    struct query query =
        report_query(report, SPAN_SYSCALL, KEY_OPERATION | KEY_TARGET, report->room.targets);
    AUTO_TABLE struct table *table = table_of_stats(report->profile, &query);
    if (table->rows.count > 0)
        write_figures(report, table, "name", "p50_ns p99_ns max_ns bytes target");
    if (report->options->by != BY_TARGET)
        return;
    if (!report->options->rank_idle) {
        query.classes = CLASSES_IDLE;
        AUTO_TABLE struct table *idle = table_of_stats(report->profile, &query);
        if (idle->rows.count > 0) {
            page_gap(&report->page);
            page_paragraph(&report->page, INK_HEADING, "", "Idle, not ranked");
            page_table(&report->page, idle, "name calls total_ns p50_ns p99_ns max_ns target");
        }
    }
    write_histograms(report, table);
}

void write_replies(struct text_report *report, bool with_histogram)
{
    if (report->scope.thread)
        return;
    struct query query = report_query(report, SPAN_REPLY, KEY_TARGET, report->room.targets);
    AUTO_TABLE struct table *table = table_of_stats(report->profile, &query);
    if (table->rows.count == 0)
        return;
    page_gap(&report->page);
    page_table(&report->page, table, "target calls total_ns p50_ns p99_ns max_ns");
    ARRAY_FOREACH (row, &table->rows) {
        if (row->rest ||
            !(report->options->all_histograms || (with_histogram && row == table->rows.items)))
            break;
        AUTO_FREE char *title = format_text("replies of %s", row->scope.target);
        write_titled_histogram(report, title, row);
    }
}

void write_slowest(struct text_report *report)
{
    AUTO_TABLE struct table *table =
        table_of_slowest(report->profile, SPAN_SYSCALL, report->room.slowest);
    if (table->rows.count == 0)
        return;
    page_gap(&report->page);
    page_table(&report->page, table, "duration_ns unix_us host pid tid name errno target");
}
