#include "report/live/layout.h"

#include "base/clock.h"

#include <math.h>
#include <string.h>

enum { BREAKDOWN_ROWS = 8, FOOTER_ROWS = 2, IDLE_NAMES = 3, NOTE_LINES = 2, LEAST_BARS = 6 };
/* A terminal with fewer lines shows only the table. */
enum { LEAST_HEIGHT_FOR_FRAME = 8 };

/* Collects the output of a text_page for the screen. */
struct page_buffer {
    struct text_page page;
    char *text;
    size_t size;
};

static struct text_page *open_page(struct page_buffer *buffer, size_t width)
{
    buffer->page =
        (struct text_page){allocated(open_memstream(&buffer->text, &buffer->size)), .width = width};
    return &buffer->page;
}

static void add_page(struct screen *screen, enum screen_style first_style,
                     struct page_buffer *buffer)
{
    fclose(buffer->page.out);
    char *rest = buffer->text;
    for (enum screen_style style = first_style; rest && *rest; style = SCREEN_PLAIN)
        screen_add(screen, style, strsep(&rest, "\n"));
    free(buffer->text);
}

/* Titles are as wide as the widest usual figure, and 0 errors is shown, so that columns keep their
 * places from one interval to the next. */
static void fix_column_widths(struct table *table)
{
    table_column(table, COL_TOTAL)->title = "  TOTAL";
    table_column(table, COL_CPU)->title = "   CPU";
    table_column(table, COL_P50)->title = "   P50";
    table_column(table, COL_P99)->title = "   P99";
    table_column(table, COL_MAX)->title = "    MAX";
    table_column(table, COL_CPU)->detail = table_column(table, COL_MAX)->detail = true;
    table_column(table, COL_ERRORS)->hides_zero = false;
}

static void show_as_rate(struct table *table, enum column_id id, const char *title,
                         int64_t interval_ns)
{
    struct column *column = table_column(table, id);
    column->title = title;
    if (column->type == TYPE_COUNT)
        column->type = TYPE_RATE;
    double scale = (column->type == TYPE_RATE ? 1000.0 : 1.0) * NS_PER_S / interval_ns;
    ARRAY_FOREACH (row, &table->rows) {
        if (row_cell(row, id)->number != UNMEASURED)
            row_cell(row, id)->number = llround(row_cell(row, id)->number * scale);
    }
}

static void add_table(struct screen *screen, struct table *table, const struct live_state *state)
{
    const enum column_id *stats_columns = COLUMN_LIST(
        COL_PID, COL_TID, COL_THREAD, COL_PROCESS, COL_SYSCALL, COL_TARGET, COL_CALLS, COL_ERRORS,
        COL_TOTAL, COL_P50, COL_P99, COL_MAX, COL_CPU, COL_BYTES, COL_MOSTLY_ON, COL_MOSTLY_IN);
    bool has_stats = table_column(table, COL_P50);
    int64_t interval_ns = state->cumulative ? 0 : live_profile(state)->duration_ns;
    if (has_stats)
        fix_column_widths(table);
    if (has_stats && interval_ns > 0) {
        bool of_calls =
            strcmp(table_column(table, COL_CALLS)->title, COLUMNS[COL_CALLS].title) == 0;
        show_as_rate(table, COL_CALLS, of_calls ? "CALLS/S" : "PER SEC", interval_ns);
        show_as_rate(table, COL_ERRORS, "ERR/S", interval_ns);
        show_as_rate(table, COL_BYTES, " BYTES/S", interval_ns);
    }
    struct page_buffer buffer;
    page_table(open_page(&buffer, screen->width), table, has_stats ? stats_columns : NULL);
    add_page(screen, SCREEN_HEADING, &buffer);
}

static void add_headline(struct screen *screen, const struct live_state *state)
{
    static const char paused[] = " PAUSED ";
    AUTO_FREE char *headline = summary_headline(live_profile(state));
    AUTO_FREE char *text =
        format_text("%s%s%s", state->paused ? paused : "", state->paused ? " " : "",
                    state->interval ? headline : "lattrace");
    screen_add(screen, SCREEN_STRONG, text)->mark_width = state->paused ? strlen(paused) : 0;
}

static void add_tabs(struct screen *screen, const struct live_state *state)
{
    AUTO_FREE char *text = copy_text("");
    size_t start = 0;
    for (size_t tab = 0; tab < state->tabs.count; tab++) {
        if (tab == state->tab)
            start = strlen(text);
        if (live_tab_is_offered(state, tab))
            append_item(&text, "", " %s ", state->tabs.items[tab]->tab);
    }
    size_t width = strlen(state->tabs.items[state->tab]->tab) + 2;
    size_t hidden = start + width + strlen("...") > screen->width ? start : 0;
    struct screen_line *line = screen_add(screen, SCREEN_PLAIN, text + hidden);
    line->mark_column = start - hidden;
    line->mark_width = width;
}

static void add_idle(struct screen *screen, const struct live_state *state)
{
    text_list items = summary_idle(live_profile(state), &(struct scope){0}, true);
    AUTO_FREE char *line = NULL;
    for (size_t i = 0; i < MIN(items.count, IDLE_NAMES); i++)
        append_item(&line, ", ", "%s%s", i ? "" : IDLE_LABEL, items.items[i]);
    if (line)
        screen_add(screen, SCREEN_PLAIN, line);
    text_list_clear(&items);
}

/* Frees TABLE. */
static void add_first_rows(struct screen *screen, struct table *table,
                           const struct live_state *state)
{
    struct screen all = {.width = screen->width};
    if (table->rows.count)
        add_table(&all, table, state);
    screen_copy(screen, &all, 0, 1 + FOOTER_ROWS);
    screen_clear(&all);
    table_free(table);
}

/* Stuck calls, replies and idle time, which may explain a delay when no syscall is slow. */
static void add_other_waits(struct screen *screen, const struct live_state *state)
{
    const struct profile *profile = live_profile(state);
    if (has_stuck_call(profile))
        add_first_rows(screen, table_of_in_flight(profile, CLASSES_RANKED), state);
    add_first_rows(screen, table_of_stats(profile, &replies_section.query), state);
    if (!state->options.rank_idle)
        add_idle(screen, state);
}

static void add_notes(struct screen *screen, const struct live_state *state)
{
    text_list notes = summary_warnings(live_profile(state));
    for (size_t i = 0; i < MIN(notes.count, NOTE_LINES); i++)
        screen_add(screen, SCREEN_FAINT, notes.items[i]);
    text_list_clear(&notes);
}

static void add_keys(struct screen *screen, const struct live_state *state)
{
    AUTO_FREE char *keys = format_text(
        "q quit  %s  tab group  s sort:%s  i idle:%s  c %s  p %s",
        state->opened ? "esc back" : "enter open", SORT_NAMES[state->options.sort],
        state->options.rank_idle ? "ranked" : "apart", state->cumulative ? "interval" : "whole run",
        state->paused ? "go on" : "pause");
    screen_add(screen, SCREEN_SELECTED, keys);
}

/* lay_out_list and lay_out_opened_row fill BODY, up to its height. */

static void lay_out_list(struct screen *body, struct live_state *state)
{
    AUTO_TABLE struct table *table = live_table(state);
    if (table->rows.count == 0) {
        screen_add(body, SCREEN_PLAIN, state->interval ? "Nothing to list." : "Measuring...");
        return;
    }
    struct screen all = {.width = body->width};
    add_table(&all, table, state);

    size_t height = MAX(body->height, 2) - 1;
    state->scroll = MIN(state->scroll, MIN(state->cursor, MAX(table->rows.count, height) - height));
    state->scroll = MAX(state->scroll + height, state->cursor + 1) - height;
    screen_copy(body, &all, 0, 1);
    screen_copy(body, &all, 1 + state->scroll, height);
    body->lines.items[1 + state->cursor - state->scroll].style = SCREEN_SELECTED;
    screen_clear(&all);
}

static void add_opened_row(struct screen *screen, const struct live_state *state)
{
    struct query query = live_pinned_query(state);
    AUTO_TABLE struct table *table = table_of_stats(live_profile(state), &query);
    if (table->rows.count == 0) {
        screen_add(screen, SCREEN_PLAIN, "The open row had no calls in this interval.");
        return;
    }
    add_table(screen, table, state);
    const char *description = syscall_description(query.scope.operation);
    if (description)
        screen_add(screen, SCREEN_FAINT, description);
    screen_add(screen, SCREEN_PLAIN, "");
    struct page_buffer buffer;
    page_histogram(open_page(&buffer, screen->width), &table->rows.items[0].stats,
                   table->rows.items[0].resolution_ns, MAX(screen->height / 2, LEAST_BARS));
    add_page(screen, SCREEN_PLAIN, &buffer);

    query.top = BREAKDOWN_ROWS;
    for (int i = 0; i < BREAKDOWN_COUNT; i++) {
        AUTO_TABLE struct table *breakdown = table_of_breakdown(live_profile(state), query, i);
        if (breakdown) {
            screen_add(screen, SCREEN_PLAIN, "");
            add_table(screen, breakdown, state);
        }
    }
}

static void lay_out_opened_row(struct screen *body, struct live_state *state)
{
    struct screen all = {.width = body->width, .height = body->height};
    add_opened_row(&all, state);
    state->scroll = MIN(state->scroll, MAX(all.lines.count, body->height) - body->height);
    screen_copy(body, &all, state->scroll, body->height);
    screen_clear(&all);
}

/* The lines under a list, at most HEIGHT of them. */
static void lay_out_footer(struct screen *footer, const struct live_state *state, size_t height)
{
    struct screen all = {.width = footer->width};
    const struct query *query = &state->tabs.items[state->tab]->query;
    if (query->keys && query->kind == SPAN_SYSCALL)
        add_other_waits(&all, state);
    add_notes(&all, state);
    screen_copy(footer, &all, 0, height);
    screen_clear(&all);
}

void live_layout(struct screen *screen, struct live_state *state)
{
    struct screen body = {.width = screen->width}, footer = body;
    if (screen->height >= LEAST_HEIGHT_FOR_FRAME) {
        add_headline(screen, state);
        add_tabs(screen, state);
        if (state->interval && !state->opened)
            lay_out_footer(&footer, state, (screen->height - LEAST_HEIGHT_FOR_FRAME) / 2);
        add_keys(&footer, state);
    }
    body.height = screen->height - screen->lines.count - footer.lines.count;
    if (state->opened)
        lay_out_opened_row(&body, state);
    else
        lay_out_list(&body, state);
    while (body.lines.count < body.height)
        screen_add(&body, SCREEN_PLAIN, "");

    screen_copy(screen, &body, 0, body.height);
    screen_copy(screen, &footer, 0, footer.lines.count);
    screen_clear(&body);
    screen_clear(&footer);
}
