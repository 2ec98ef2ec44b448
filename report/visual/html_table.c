#include "report/visual/html_table.h"

#include "report/views/breakdown.h"
#include "report/views/summary.h"
#include "report/visual/html_histogram.h"
#include "report/visual/markup.h"

#include <inttypes.h>
#include <string.h>

enum { BREAKDOWN_ROWS = 6, UNBROKEN_WIDTH = 36, LEAST_OCTAVES = 12 };

struct layout {
    struct html_page *page;
    const struct table *table;
    const struct query *opens_to; /* NULL if rows do not open */
    bool open_first;
    bool nested;
    ARRAY_OF(size_t) columns; /* those shown */
    int bar_column;           /* or -1 */
    int64_t longest_bar;
    int histogram_after; /* a column, or -1 */
    size_t first_octave, end_octave;
};

static void write_table(struct layout layout);

static void choose_columns(struct layout *layout)
{
    const struct table *table = layout->table;
    for (size_t i = 0; i < table->columns.count; i++) {
        bool wanted = !layout->nested || !table->columns.items[i]->detail;
        if (wanted && !table_column_is_blank(table, i))
            ARRAY_PUSH(&layout->columns, i);
    }
}

static void scale_pictures(struct layout *layout)
{
    int self = table_column(layout->table, "self_ns");
    layout->bar_column = self >= 0 ? self : table_column(layout->table, "total_ns");
    layout->first_octave = OCTAVE_COUNT;
    ARRAY_FOREACH (row, &layout->table->rows) {
        if (layout->bar_column >= 0)
            layout->longest_bar = MAX(layout->longest_bar, row->cells[layout->bar_column].number);
        const struct histogram *histogram = &row->stats.histogram;
        if (histogram->count) {
            layout->first_octave = MIN(layout->first_octave, octave_of(histogram->min_ns));
            layout->end_octave = MAX(layout->end_octave, octave_of(histogram->max_ns) + 1);
        }
    }
    bool has_histograms = layout->end_octave && !layout->nested;
    layout->end_octave =
        MIN(MAX(layout->end_octave, layout->first_octave + LEAST_OCTAVES), OCTAVE_COUNT);
    layout->histogram_after = has_histograms ? table_column(layout->table, "max_ns") : -1;
}

static void write_classes(FILE *out, const struct column *column, const char *more)
{
    const char *kind = column_is_text(column) ? "text" : "number";
    fprintf(out, " class=\"%s%s%s\"", kind, column->detail ? " detail" : "", more);
}

static void write_headings(const struct layout *layout)
{
    FILE *out = layout->page->out;
    fputs("<thead><tr>", out);
    ARRAY_FOREACH (index, &layout->columns) {
        const struct column *column = layout->table->columns.items[*index];
        fputs("<th", out);
        write_classes(out, column, "");
        fputc('>', out);
        markup_text(out, column->title);
        fputs("</th>", out);
        if ((int)*index == layout->histogram_after)
            fprintf(out, "<th class=\"shape\"><span>%s</span><span>%s</span></th>",
                    format_duration(octave_low_ns(layout->first_octave)).text,
                    format_duration(octave_low_ns(layout->end_octave)).text);
    }
    fputs("</tr></thead>\n", out);
}

static void begin_cell(const struct layout *layout, size_t index, const struct cell *cell)
{
    FILE *out = layout->page->out;
    const struct column *column = layout->table->columns.items[index];
    bool has_bar = (int)index == layout->bar_column && cell->number > 0;
    bool is_long = cell->text && text_width(cell->text) > UNBROKEN_WIDTH;
    fputs("<td", out);
    write_classes(out, column, has_bar ? " bar" : is_long ? " long" : "");
    if (!column_is_text(column))
        fprintf(out, " data-value=\"%" PRId64 "\"", cell->number);
    if (has_bar)
        fprintf(out, " style=\"--share:%.1f%%\"", 100.0 * cell->number / layout->longest_bar);
    fputc('>', out);
}

static bool opens(const struct layout *layout, const struct table_row *row)
{
    return layout->opens_to && !row->rest && (row->stats.calls || row->stats.partial);
}

static bool starts_open(const struct layout *layout, const struct table_row *row)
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
    if (column->type == COLUMN_PATH && *text == '/')
        write_path(out, text);
    else
        markup_text(out, text);
}

static void write_cells(const struct layout *layout, const struct table_row *row)
{
    FILE *out = layout->page->out;
    ARRAY_FOREACH (index, &layout->columns) {
        const struct cell *cell = &row->cells[*index];
        bool is_opener = index == layout->columns.items && opens(layout, row);
        begin_cell(layout, *index, cell);
        if (is_opener)
            fprintf(out, "<details%s><summary>", starts_open(layout, row) ? " open" : "");
        write_cell_text(out, layout->table->columns.items[*index], cell);
        fputs(is_opener ? "</summary></details></td>" : "</td>", out);
        if ((int)*index == layout->histogram_after) {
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

static void write_inside(const struct layout *layout, const struct table_row *row)
{
    FILE *out = layout->page->out;
    fprintf(out, "<tr class=\"inside\"><td colspan=\"%zu\"><div><div>",
            layout->columns.count + (layout->histogram_after >= 0));
    const char *description = breakdown_description(&row->scope);
    if (description)
        markup_element(out, "p", description);
    html_histogram(out, &row->stats.histogram, row->resolution_ns);
    write_outcomes(out, &row->stats);
    fputs("</div><div>", out);

    struct query query = *layout->opens_to;
    query.scope = row->scope;
    table_list tables = breakdown_new(layout->page->profile, &query);
    ARRAY_FOREACH (table, &tables)
        write_table((struct layout){.page = layout->page, .table = *table, .nested = true});
    breakdown_free(&tables);
    fputs("</div></div></td></tr>", out);
}

/* A row and its inside share a <tbody>, so that they move together when sorted. */
static void write_table(struct layout layout)
{
    FILE *out = layout.page->out;
    choose_columns(&layout);
    scale_pictures(&layout);
    layout.page->marks |= table_marks(layout.table);
    fputs("<div class=\"table\"><table>", out);
    write_headings(&layout);
    ARRAY_FOREACH (row, &layout.table->rows) {
        fputs(row->rest ? "<tbody class=\"rest\"><tr>" : "<tbody><tr>", out);
        write_cells(&layout, row);
        fputs("</tr>", out);
        if (opens(&layout, row))
            write_inside(&layout, row);
        fputs("</tbody>\n", out);
    }
    fputs("</table></div>\n", out);
    free(layout.columns.items);
}

void html_table(struct html_page *page, const struct table *table)
{
    write_table((struct layout){.page = page, .table = table});
}

void html_table_of_stats(struct html_page *page, const struct table *table, enum span_kind kind,
                         enum class_filter classes, bool open_first)
{
    struct query inside = {
        .kind = kind, .classes = classes, .sort = page->options->sort, .top = BREAKDOWN_ROWS};
    write_table((struct layout){
        .page = page, .table = table, .opens_to = &inside, .open_first = open_first});
}
