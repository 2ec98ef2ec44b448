#include "report/sections/text_parts.h"

#include <string.h>

bool show_table(const struct report *report, const char *heading, const struct table *table,
                const enum column_id *columns)
{
    if (!table || table->rows.count == 0)
        return false;
    page_gap(report->text);
    page_paragraph(report->text, STYLE_HEADING, "", heading);
    page_table(report->text, table, columns);
    return true;
}

void show_list(const struct report *report, const char *label, text_list items)
{
    const size_t more_width = strlen("; 99 more");
    AUTO_FREE char *line = NULL;
    for (size_t i = 0; i < items.count; i++) {
        size_t wanted = strlen(label) + text_width(line ?: "") + strlen("; ") +
                        text_width(items.items[i]) + (i + 1 < items.count ? more_width : 0);
        if (line && !is_detailed(report) && wanted > report->text->width) {
            append_item(&line, "; ", "%zu more", items.count - i);
            break;
        }
        append_item(&line, "; ", "%s", items.items[i]);
    }
    page_paragraph(report->text, STYLE_PLAIN, label, line);
    text_list_clear(&items);
}

void show_warnings(const struct report *report, const char *label, text_list sentences)
{
    ARRAY_FOREACH (sentence, &sentences)
        page_paragraph(report->text, STYLE_WARNING, label, *sentence);
    text_list_clear(&sentences);
}

static void show_histogram(const struct report *report, const struct table_row *row,
                           char *(*title)(const struct scope *row))
{
    static const struct {
        const char *label;
        enum column_id id;
    } figures[] = {{"min", COL_MIN}, {"mean", COL_MEAN}, {"p90", COL_P90}};
    if (row->stats.histogram.count == 0)
        return;
    AUTO_FREE char *line = title(&row->scope), *text = NULL;
    for (size_t i = 0; i < COUNT_OF(figures) && row->stats.histogram.count > 1; i++) {
        AUTO_FREE char *value = row_text(row, figures[i].id);
        append_item(&text, ", ", "%s %s", figures[i].label, value);
    }
    if (row->stats.bytes)
        append_item(&text, ", ", "%s", format_bytes(row->stats.bytes).text);
    if (text)
        append_item(&line, "; ", "%s", text);
    page_gap(report->text);
    page_paragraph(report->text, STYLE_HEADING, "", line);
    page_histogram(report->text, &row->stats, row->resolution_ns, report->limits[LIMIT_HISTOGRAM]);
}

void show_histograms(const struct report *report, const struct table *table, size_t count,
                     char *(*title)(const struct scope *row))
{
    for (size_t i = 0; i < table->rows.count && !table->rows.items[i].rest; i++) {
        if (i < count || report->options->all_histograms)
            show_histogram(report, &table->rows.items[i], title);
    }
}

static char *call_title(const struct scope *row)
{
    const char *description = syscall_description(row->operation);
    if (row->target)
        return format_text("%s on %s", row->operation, row->target);
    return format_text(description ? "%s: %s" : "%s", row->operation, description);
}

void show_call_histograms(const struct report *report, const struct table *table)
{
    const struct selection *asked = report->options->histogram_calls;
    bool has_one = false;
    ARRAY_FOREACH (row, &table->rows) {
        if (row->rest || (has_one && !report->options->all_histograms))
            break;
        has_one |= row->stats.histogram.count > 0;
        if (!asked || !selection_has_name(asked, row->scope.operation))
            show_histogram(report, row, call_title);
    }
    if (!asked)
        return;
    /* Calls of --histogram=SET have one even if they are idle, or were cut from the table. */
    struct query query = {
        .keys = KEY_OPERATION, .scope = report->scope, .sort = report->options->sort};
    AUTO_TABLE struct table *all = table_of_stats(report->profile, &query);
    ARRAY_FOREACH (row, &all->rows) {
        if (selection_has_name(asked, row->scope.operation))
            show_histogram(report, row, call_title);
    }
}

enum column_id partial_column(const struct table *table)
{
    ARRAY_FOREACH (row, &table->rows) {
        if (row->stats.calls == 0 && row->stats.partial > 0)
            return COL_PARTIAL;
    }
    return COL_NONE;
}
