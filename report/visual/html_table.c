#include "report/visual/html_table.h"

#include "report/views/summary.h"
#include "report/visual/html_histogram.h"
#include "report/visual/markup.h"

#include <inttypes.h>
#include <string.h>

enum { BREAKDOWN_ROWS = 6, UNBROKEN_WIDTH = 36, LEAST_OCTAVES = 12 };

struct html_layout {
    struct html_page *page;
    const struct table *table;
    const struct query *breakdown; /* NULL if rows do not open */
    bool open_first;
    bool nested;
    ARRAY_OF(struct column) columns; /* those shown */
    enum column_id bar_column;
    int64_t longest_bar;
    bool has_histograms; /* in a column after COL_MAX */
    size_t first_octave, end_octave;
};

static void write_table(struct html_layout layout);

static void choose_columns(struct html_layout *layout)
{
    ARRAY_FOREACH (column, &layout->table->columns) {
        bool wanted = !layout->nested || !column->detail;
        if (wanted && !table_column_is_blank(layout->table, column))
            ARRAY_PUSH(&layout->columns, *column);
    }
}

static void scale_pictures(struct html_layout *layout)
{
    layout->bar_column = table_column(layout->table, COL_SELF) ? COL_SELF : COL_TOTAL;
    layout->first_octave = OCTAVE_COUNT;
    ARRAY_FOREACH (row, &layout->table->rows) {
        if (table_column(layout->table, layout->bar_column))
            layout->longest_bar =
                MAX(layout->longest_bar, row_cell(row, layout->bar_column)->number);
        const struct histogram *histogram = &row->stats.histogram;
        if (histogram->count) {
            layout->first_octave = MIN(layout->first_octave, octave_of(histogram->min_ns));
            layout->end_octave = MAX(layout->end_octave, octave_of(histogram->max_ns) + 1);
        }
    }
    layout->has_histograms =
        layout->end_octave && !layout->nested && table_column(layout->table, COL_MAX);
    layout->end_octave =
        MIN(MAX(layout->end_octave, layout->first_octave + LEAST_OCTAVES), OCTAVE_COUNT);
}

static void write_classes(FILE *out, const struct column *column, const char *more)
{
    const char *kind = column_is_text(column) ? "text" : "number";
    fprintf(out, " class=\"%s%s%s\"", kind, column->detail ? " detail" : "", more);
}

static void write_headings(const struct html_layout *layout)
{
    FILE *out = layout->page->out;
    fputs("<thead><tr>", out);
    ARRAY_FOREACH (column, &layout->columns) {
        fputs("<th", out);
        write_classes(out, column, "");
        fputc('>', out);
        markup_text(out, column->title);
        fputs("</th>", out);
        if (column->id == COL_MAX && layout->has_histograms)
            fprintf(out, "<th class=\"shape\"><span>%s</span><span>%s</span></th>",
                    format_duration(octave_low_ns(layout->first_octave)).text,
                    format_duration(octave_low_ns(layout->end_octave)).text);
    }
    fputs("</tr></thead>\n", out);
}

static void begin_cell(const struct html_layout *layout, const struct column *column,
                       const struct cell *cell)
{
    FILE *out = layout->page->out;
    bool has_bar = column->id == layout->bar_column && cell->number > 0;
    bool is_long = cell->text && text_width(cell->text) > UNBROKEN_WIDTH;
    fputs("<td", out);
    write_classes(out, column, has_bar ? " bar" : is_long ? " long" : "");
    if (!column_is_text(column))
        fprintf(out, " data-value=\"%" PRId64 "\"", cell->number);
    if (has_bar)
        fprintf(out, " style=\"--share:%.1f%%\"", 100.0 * cell->number / layout->longest_bar);
    fputc('>', out);
}

static bool can_open(const struct html_layout *layout, const struct table_row *row)
{
    return layout->breakdown && !row->rest && (row->stats.calls || row->stats.partial);
}

static bool starts_open(const struct html_layout *layout, const struct table_row *row)
{
    const struct report_options *options = layout->page->options;
    const struct syscall_info *call =
        row->scope.operation ? syscall_by_name(row->scope.operation) : NULL;
    return options->all_histograms || (layout->open_first && row == layout->table->rows.items) ||
           (call && options->histogram_calls && selection_has(options->histogram_calls, call));
}

/* Its directory is fainter, and is where a line breaks. */
static void write_path(FILE *out, char *path)
{
    fputs("<span class=\"directory\">", out);
    while (strchr(path, '/')) {
        markup_text(out, strsep(&path, "/"));
        fputs("/<wbr>", out);
    }
    fputs("</span>", out);
    markup_text(out, path);
}

static void write_cell_text(FILE *out, const struct column *column, const struct cell *cell)
{
    AUTO_FREE char *text = cell_text(column, cell);
    if (column->type == TYPE_PATH && *text == '/')
        write_path(out, text);
    else
        markup_text(out, text);
}

static void write_cells(const struct html_layout *layout, const struct table_row *row)
{
    FILE *out = layout->page->out;
    ARRAY_FOREACH (column, &layout->columns) {
        const struct cell *cell = row_cell(row, column->id);
        bool has_toggle = column == layout->columns.items && can_open(layout, row);
        begin_cell(layout, column, cell);
        if (has_toggle)
            fprintf(out, "<details%s><summary>", starts_open(layout, row) ? " open" : "");
        write_cell_text(out, column, cell);
        fputs(has_toggle ? "</summary></details></td>" : "</td>", out);
        if (column->id == COL_MAX && layout->has_histograms) {
            fputs("<td class=\"shape\">", out);
            html_small_histogram(out, &row->stats.histogram, layout->first_octave,
                                 layout->end_octave);
            fputs("</td>", out);
        }
    }
}

static void write_outcomes(FILE *out, const struct stats *stats)
{
    AUTO_FREE char *failures = summary_errors(stats, false), *retries = summary_errors(stats, true);
    if (failures)
        markup_element(out, "p class=\"failures\"", failures);
    if (retries)
        markup_element(out, "p class=\"retries\"", retries);
    if (stats->partial)
        fprintf(out,
                "<p>%s cut by the start or end of the trace: in the total, not the histogram</p>",
                format_count(stats->partial).text);
}

static void write_opened_row(const struct html_layout *layout, const struct table_row *row)
{
    FILE *out = layout->page->out;
    fprintf(out, "<tr class=\"inside\"><td colspan=\"%zu\"><div><div>",
            layout->columns.count + layout->has_histograms);
    const char *description = syscall_description(row->scope.operation);
    if (description)
        markup_element(out, "p", description);
    html_histogram(out, &row->stats.histogram, row->resolution_ns);
    write_outcomes(out, &row->stats);
    fputs("</div><div>", out);

    struct query query = *layout->breakdown;
    query.scope = row->scope;
    query.top = BREAKDOWN_ROWS;
    for (int i = 0; i < BREAKDOWN_COUNT; i++) {
        AUTO_TABLE struct table *table = table_of_breakdown(layout->page->profile, query, i);
        if (table)
            write_table((struct html_layout){.page = layout->page, .table = table, .nested = true});
    }
    fputs("</div></div></td></tr>", out);
}

/* A row and its opened part share a <tbody>, so that they move together when sorted. */
static void write_table(struct html_layout layout)
{
    FILE *out = layout.page->out;
    choose_columns(&layout);
    scale_pictures(&layout);
    fputs("<div class=\"table\"><table>", out);
    write_headings(&layout);
    ARRAY_FOREACH (row, &layout.table->rows) {
        for (size_t i = 0; i < layout.table->columns.count; i++)
            layout.page->marks |= cell_marks(&row->cells[i]);
        fputs(row->rest ? "<tbody class=\"rest\"><tr>" : "<tbody><tr>", out);
        write_cells(&layout, row);
        fputs("</tr>", out);
        if (can_open(&layout, row))
            write_opened_row(&layout, row);
        fputs("</tbody>\n", out);
    }
    fputs("</table></div>\n", out);
    free(layout.columns.items);
}

void html_table(struct html_page *page, const struct table *table, const struct query *query,
                bool open_first)
{
    write_table((struct html_layout){page, table, query, .open_first = open_first});
}

void html_titled_table(struct html_page *page, const char *title, struct table *table)
{
    if (table->rows.count) {
        markup_element(page->out, "h3", title);
        html_table(page, table, NULL, false);
    }
    table_free(table);
}
