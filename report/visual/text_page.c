#include "report/visual/text_page.h"

#include <string.h>

enum { MAX_COLUMNS = 32, PREFERRED_TEXT = 24, LONG_TEXT = 40, NARROWEST_TEXT = 8, BAR_WIDTH = 50 };

static void begin_line(struct text_page *page)
{
    if (page->needs_gap && page->lines > 0) {
        fputc('\n', page->out);
        page->lines++;
    }
    page->needs_gap = false;
    page->lines++;
}

static void put(struct text_page *page, enum text_style style, const char *text, size_t length)
{
    static const char *const codes[] = {
        [STYLE_HEADING] = "1", [STYLE_FAINT] = "2", [STYLE_WARNING] = "33", [STYLE_BAR] = "36"};
    if (page->colour && style != STYLE_PLAIN && length > 0)
        fprintf(page->out, "\033[%sm%.*s\033[0m", codes[style], (int)length, text);
    else
        fwrite(text, 1, length, page->out);
}

void page_gap(struct text_page *page)
{
    page->needs_gap = true;
}

/* Where the line that begins at TEXT ends: after a clause if one ends late enough, else a word. */
static const char *end_of_line(const char *text, size_t width)
{
    const char *word_end = NULL, *clause_end = NULL;
    for (const char *end = text; *end;) {
        end = strchrnul(end + 1, ' ');
        AUTO_FREE char *line = allocated(strndup(text, end - text));
        size_t used = text_width(line);
        if (used > width)
            return clause_end ?: word_end ?: end;
        word_end = end;
        if (used > width / 3 * 2 && (end[-1] == ';' || end[-1] == ','))
            clause_end = end;
    }
    return word_end;
}

void page_paragraph(struct text_page *page, enum text_style style, const char *label,
                    const char *text)
{
    size_t indent = text_width(label), width = page->width - indent;
    for (bool first = true; text && *text; first = false) {
        const char *end = end_of_line(text, width);
        AUTO_FREE char *whole = allocated(strndup(text, end - text));
        AUTO_FREE char *line = cut_start(whole, width);
        begin_line(page);
        if (first)
            put(page, style == STYLE_PLAIN ? STYLE_HEADING : style, label, strlen(label));
        else
            fprintf(page->out, "%*s", (int)indent, "");
        put(page, style, line, strlen(line));
        fputc('\n', page->out);
        text = end + strspn(end, " ");
    }
}

struct shown_column {
    const struct column *column;
    size_t width;
    size_t preferred_width; /* for text: the least width that stays informative */
};

struct table_layout {
    struct shown_column columns[MAX_COLUMNS];
    size_t count;
    size_t gap;
};

/* The end of a path, from the name of the directory that its file is in. */
static const char *last_directory(const char *path)
{
    const char *file = strrchr(path, '/'), *slash = file ? memrchr(path, '/', file - path) : NULL;
    return slash ? slash + 1 : path;
}

static void add_column(struct table_layout *layout, const struct table *table,
                       const struct column *column)
{
    if (!column || layout->count == MAX_COLUMNS ||
        (table->rows.count > 0 && table_column_is_blank(table, column)))
        return;
    struct shown_column shown = {column, 0, PREFERRED_TEXT};
    shown.width = text_width(shown.column->title);
    ARRAY_FOREACH (row, &table->rows) {
        AUTO_FREE char *text = row_text(row, column->id);
        shown.width = MAX(shown.width, text_width(text));
        if (shown.column->type == TYPE_PATH && row == table->rows.items)
            shown.preferred_width =
                MAX(shown.preferred_width, MIN(text_width(last_directory(text)), LONG_TEXT));
    }
    layout->columns[layout->count++] = shown;
}

static size_t gap_before(const struct table_layout *layout, size_t at)
{
    if (at == 0)
        return 0;
    bool among_shares = layout->columns[at - 1].column->type == TYPE_SHARE &&
                        layout->columns[at].column->type == TYPE_SHARE;
    return among_shares ? 1 : layout->gap;
}

/* The width with text columns cut to TEXT_LIMIT, or to their preferred width if that is 0. */
static size_t width_of(const struct table_layout *layout, size_t text_limit)
{
    size_t width = 0;
    for (size_t at = 0; at < layout->count; at++) {
        const struct shown_column *shown = &layout->columns[at];
        width +=
            gap_before(layout, at) + (column_is_text(shown->column)
                                          ? MIN(shown->width, text_limit ?: shown->preferred_width)
                                          : shown->width);
    }
    return width;
}

static void drop_column(struct table_layout *layout, size_t at)
{
    layout->count--;
    memmove(layout->columns + at, layout->columns + at + 1,
            (layout->count - at) * sizeof(struct shown_column));
}

static void fit(struct table_layout *layout, size_t width)
{
    for (size_t at = layout->count; at-- > 0;) {
        if (layout->columns[at].column->detail && width_of(layout, 0) > width)
            drop_column(layout, at);
    }
    if (width_of(layout, 0) > width)
        layout->gap = 1;
    while (layout->count > 1 && width_of(layout, NARROWEST_TEXT) > width)
        drop_column(layout, layout->count - 1);
    size_t limit = width;
    while (limit > 1 && width_of(layout, limit) > width)
        limit--;
    for (size_t at = 0; at < layout->count; at++) {
        if (column_is_text(layout->columns[at].column))
            layout->columns[at].width = MIN(layout->columns[at].width, limit);
    }
}

/* Keeps whole components of a path where that loses little. */
static char *cut_path(const char *path, size_t width)
{
    const size_t dots = strlen("...");
    const char *tail = last_directory(path);
    if (text_width(path) > width && text_width(tail) <= width && text_width(tail) + dots >= width)
        return copy_text(tail);
    char *cut = cut_start(path, width);
    char *slash = strcmp(cut, path) != 0 && strlen(cut) > dots ? strchr(cut + dots, '/') : NULL;
    if (slash && strlen(slash) > width / 3)
        memmove(cut + dots, slash, strlen(slash) + 1);
    return cut;
}

/* ROW is NULL for the heading. */
static void put_row(struct text_page *page, const struct table_layout *layout,
                    const struct table_row *row)
{
    enum text_style style = !row ? STYLE_HEADING : row->rest ? STYLE_FAINT : STYLE_PLAIN;
    size_t spaces = 0;
    begin_line(page);
    for (size_t at = 0; at < layout->count; at++) {
        const struct shown_column *shown = &layout->columns[at];
        AUTO_FREE char *whole =
            row ? row_text(row, shown->column->id) : copy_text(shown->column->title);
        AUTO_FREE char *text = row && shown->column->type == TYPE_PATH
                                   ? cut_path(whole, shown->width)
                                   : cut_end(whole, shown->width);
        size_t padding = shown->width - text_width(text);
        bool to_the_left = column_is_text(shown->column);
        spaces += gap_before(layout, at) + (to_the_left ? 0 : padding);
        if (*text) {
            fprintf(page->out, "%*s", (int)spaces, "");
            put(page, style, text, strlen(text));
            spaces = 0;
        }
        spaces += to_the_left ? padding : 0;
        page->marks |= row ? cell_marks(row_cell(row, shown->column->id)) : 0;
    }
    fputc('\n', page->out);
}

void page_table(struct text_page *page, const struct table *table, const enum column_id *columns)
{
    struct table_layout layout = {.gap = 2};
    for (const enum column_id *id = columns; id && *id != COL_END; id++)
        add_column(&layout, table, table_column(table, *id));
    for (size_t i = 0; !columns && i < table->columns.count; i++)
        add_column(&layout, table, &table->columns.items[i]);
    fit(&layout, page->width);
    put_row(page, &layout, NULL);
    ARRAY_FOREACH (row, &table->rows) {
        put_row(page, &layout, row);
        ARRAY_FOREACH (column, &table->columns) {
            if (column->under_row)
                page_paragraph(page, STYLE_PLAIN, "    ", row_cell(row, column->id)->text);
        }
    }
}

struct bars {
    struct bucket items[OCTAVE_COUNT];
    size_t count;
};

static void join_with_next(struct bars *bars, size_t at)
{
    bars->items[at].high_ns = bars->items[at + 1].high_ns;
    add_to(&bars->items[at].count, bars->items[at + 1].count);
    bars->count--;
    memmove(bars->items + at + 1, bars->items + at + 2,
            (bars->count - at - 1) * sizeof(struct bucket));
}

/* STRIDE octaves a bar, and one bar for all that is below the clock's resolution. */
static struct bars even_bars(const struct octaves *octaves, size_t stride, int64_t resolution_ns)
{
    struct bars bars = {0};
    for (size_t i = octaves->first, filled = stride; i < octaves->end; i++) {
        bool unresolved = octave_low_ns(i + 1) <= resolution_ns;
        if (unresolved ? bars.count == 0 : filled == stride) {
            bars.items[bars.count++] = (struct bucket){.low_ns = unresolved ? 0 : octave_low_ns(i)};
            filled = 0;
        }
        filled = unresolved ? stride : filled + 1;
        bars.items[bars.count - 1].high_ns = octave_low_ns(i + 1);
        add_to(&bars.items[bars.count - 1].count, octaves->counts[i]);
    }
    return bars;
}

/* Joins adjacent empty bars and then, until MAX_LINES is met, adjacent bars of at most SPARSE
 * together. The last bar is never joined. */
static void join_sparse(struct bars *bars, size_t max_lines, int64_t sparse)
{
    while (max_lines != SIZE_MAX) {
        size_t best = SIZE_MAX;
        int64_t fewest = bars->count > max_lines ? sparse : 0;
        for (size_t at = 0; at + 2 < bars->count; at++) {
            int64_t count = capped_sum(bars->items[at].count, bars->items[at + 1].count);
            if (count <= fewest) {
                fewest = count;
                best = at;
            }
        }
        if (best == SIZE_MAX)
            return;
        join_with_next(bars, best);
    }
}

static struct bars bars_for(const struct histogram *histogram, int64_t resolution_ns,
                            size_t max_lines)
{
    struct octaves octaves = histogram_octaves(histogram);
    max_lines = max_lines ? MAX(max_lines, 2) : SIZE_MAX;
    for (size_t stride = 1;; stride++) {
        struct bars bars = even_bars(&octaves, stride, resolution_ns);
        join_sparse(&bars, max_lines, octaves.tallest / 10);
        if (bars.count <= max_lines)
            return bars;
    }
}

/* Bounds are whole numbers of their unit. */
static struct short_text bound_text(int64_t ns)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    size_t unit = 0;
    for (; ns >= 1000 && unit + 1 < COUNT_OF(units); unit++)
        ns /= 1000;
    return short_text("%d%s", (int)ns, ns ? units[unit] : "");
}

void page_histogram(struct text_page *page, const struct stats *stats, int64_t resolution_ns,
                    size_t max_lines)
{
    static const char FULL_BAR[BAR_WIDTH + 1] =
        "##################################################";
    enum { BOUNDS_WIDTH = 24 };
    struct bars bars = bars_for(&stats->histogram, resolution_ns, max_lines);
    int64_t tallest = 1;
    for (size_t i = 0; i < bars.count; i++)
        tallest = MAX(tallest, bars.items[i].count);
    int count_width = (int)strlen(format_count(tallest).text) + (stats->estimated > 0);
    int bar_width = MAX(MIN((int)page->width - BOUNDS_WIDTH - count_width, BAR_WIDTH), 1);
    for (size_t i = 0; i < bars.count; i++) {
        const struct bucket *bar = &bars.items[i];
        int length = (int)((double)bar->count / (double)tallest * bar_width + 0.5);
        AUTO_FREE char *count =
            format_text("%s%s", stats->estimated ? "~" : "", format_count(bar->count).text);
        begin_line(page);
        fprintf(page->out, "%7s - %-6s %*s |", bound_text(bar->low_ns).text,
                bound_text(bar->high_ns).text, count_width, count);
        bool too_short = length == 0 && bar->count > 0;
        put(page, STYLE_BAR, too_short ? "." : FULL_BAR, length + too_short);
        fprintf(page->out, "%*s|\n", bar_width - length - too_short, "");
    }
}
