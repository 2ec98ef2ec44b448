#include "report/live/layout.h"

#include "report/live/live_columns.h"
#include "report/views/breakdown.h"
#include "report/views/summary.h"
#include "report/visual/stuck.h"
#include "report/visual/text_page.h"

#include <string.h>

enum { BREAKDOWN_ROWS = 8, ASIDE_ROWS = 2, IDLE_NAMES = 3, NOTE_LINES = 2, LEAST_BARS = 6 };
/* A lower terminal shows the table alone. */
enum { LEAST_HEIGHT_FOR_FRAME = 8 };

/* Text that is being written with stdio. */
struct draft {
    FILE *out;
    char *text;
    size_t size;
};

static FILE *begin_draft(struct draft *draft)
{
    return draft->out = allocated(open_memstream(&draft->text, &draft->size));
}

static void add_draft(struct screen *screen, enum line_look first_look, struct draft *draft)
{
    fclose(draft->out);
    screen_add_lines(screen, first_look, draft->text);
    free(draft->text);
}

static void add_table(struct screen *screen, struct table *table, const struct live_state *state)
{
    struct draft draft;
    struct page page = {.out = begin_draft(&draft), .width = screen->width};
    int64_t interval_ns = state->cumulative ? 0 : live_profile(state)->duration_ns;
    page_table(&page, table, live_columns(table, interval_ns));
    add_draft(screen, LOOK_HEADING, &draft);
}

static void add_headline(struct screen *screen, const struct live_state *state)
{
    static const char paused[] = " PAUSED ";
    AUTO_FREE char *headline = summary_headline(live_profile(state));
    AUTO_FREE char *text =
        format_text("%s%s%s", state->paused ? paused : "", state->paused ? " " : "",
                    state->interval ? headline : "lattrace");
    screen_add(screen, LOOK_STRONG, text)->mark_width = state->paused ? strlen(paused) : 0;
}

static void add_tabs(struct screen *screen, const struct live_state *state)
{
    struct draft draft;
    FILE *out = begin_draft(&draft);
    size_t start = 0;
    for (size_t tab = 0; tab < live_tab_count; tab++) {
        if (tab == state->tab)
            start = ftell(out);
        if (live_tab_is_offered(state, tab))
            fprintf(out, " %s ", live_tabs[tab].name);
    }
    fclose(out);
    size_t width = strlen(live_tabs[state->tab].name) + 2;
    size_t hidden = start + width + strlen("...") > screen->width ? start : 0;
    struct screen_line *line = screen_add(screen, LOOK_PLAIN, draft.text + hidden);
    line->mark_column = start - hidden;
    line->mark_width = width;
    free(draft.text);
}

static void add_idle(struct screen *screen, const struct live_state *state)
{
    struct query query = {.keys = KEY_OPERATION, .classes = CLASSES_IDLE};
    AUTO_TABLE struct table *table = table_of_stats(live_profile(state), &query);
    struct draft draft;
    FILE *out = begin_draft(&draft);
    for (size_t i = 0; i < MIN(table->rows.count, IDLE_NAMES); i++) {
        const struct table_row *row = &table->rows.items[i];
        fprintf(out, "%s%s %s", i ? ", " : "idle, not ranked: ", row->scope.operation,
                format_duration(stats_total_ns(&row->stats)).text);
    }
    add_draft(screen, LOOK_PLAIN, &draft);
}

/* Frees TABLE. */
static void add_first_rows(struct screen *screen, struct table *table,
                           const struct live_state *state)
{
    struct screen all = {.width = screen->width};
    if (table->rows.count)
        add_table(&all, table, state);
    screen_copy(screen, &all, 0, 1 + ASIDE_ROWS);
    screen_clear(&all);
    table_free(table);
}

/* Where else the answer may be, when no syscall is slow. */
static void add_beside_syscalls(struct screen *screen, const struct live_state *state)
{
    const struct profile *profile = live_profile(state);
    if (has_stuck_call(profile))
        add_first_rows(screen, table_of_in_flight(profile, CLASSES_RANKED), state);
    struct query replies = {.kind = SPAN_REPLY, .keys = KEY_TARGET};
    add_first_rows(screen, table_of_stats(profile, &replies), state);
    if (!state->rank_idle)
        add_idle(screen, state);
}

static void add_notes(struct screen *screen, const struct live_state *state)
{
    text_list notes = summary_warnings(live_profile(state));
    for (size_t i = 0; i < MIN(notes.count, NOTE_LINES); i++)
        screen_add(screen, LOOK_FAINT, notes.items[i]);
    text_list_clear(&notes);
}

static void add_keys(struct screen *screen, const struct live_state *state)
{
    AUTO_FREE char *keys = format_text(
        "q quit  %s  tab group  s sort:%s  i idle:%s  c %s  p %s",
        state->opened ? "esc back" : "enter open", SORT_NAMES[state->sort],
        state->rank_idle ? "ranked" : "apart", state->cumulative ? "interval" : "whole run",
        state->paused ? "go on" : "pause");
    screen_add(screen, LOOK_SELECTED, keys);
}

/* Each of these two fills BODY, whose height is the room that it has. */

static void lay_out_list(struct screen *body, struct live_state *state)
{
    AUTO_TABLE struct table *table = live_table(state);
    if (table->rows.count == 0) {
        screen_add(body, LOOK_PLAIN, state->interval ? "Nothing to list." : "Measuring...");
        return;
    }
    struct screen all = {.width = body->width};
    add_table(&all, table, state);
    all.lines.items[1 + state->cursor].look = LOOK_SELECTED;

    size_t room = MAX(body->height, 2) - 1;
    state->scroll = MIN(state->scroll, MIN(state->cursor, MAX(table->rows.count, room) - room));
    state->scroll = MAX(state->scroll + room, state->cursor + 1) - room;
    screen_copy(body, &all, 0, 1);
    screen_copy(body, &all, 1 + state->scroll, room);
    screen_clear(&all);
}

static void add_opened_row(struct screen *screen, const struct live_state *state)
{
    struct query query = live_pinned_query(state);
    AUTO_TABLE struct table *table = table_of_stats(live_profile(state), &query);
    if (table->rows.count == 0) {
        screen_add(screen, LOOK_PLAIN, "The open row had no calls in this interval.");
        return;
    }
    add_table(screen, table, state);
    const char *description = breakdown_description(&query.scope);
    if (description)
        screen_add(screen, LOOK_FAINT, description);
    screen_add(screen, LOOK_PLAIN, "");
    struct draft draft;
    struct page page = {.out = begin_draft(&draft), .width = screen->width};
    page_histogram(&page, &table->rows.items[0].stats, table->rows.items[0].resolution_ns,
                   MAX(screen->height / 2, LEAST_BARS));
    add_draft(screen, LOOK_PLAIN, &draft);

    query.top = BREAKDOWN_ROWS;
    table_list tables = breakdown_new(live_profile(state), &query);
    ARRAY_FOREACH (division, &tables) {
        screen_add(screen, LOOK_PLAIN, "");
        add_table(screen, *division, state);
    }
    breakdown_free(&tables);
}

static void lay_out_opened_row(struct screen *body, struct live_state *state)
{
    struct screen all = {.width = body->width, .height = body->height};
    add_opened_row(&all, state);
    state->scroll = MIN(state->scroll, MAX(all.lines.count, body->height) - body->height);
    screen_copy(body, &all, state->scroll, body->height);
    screen_clear(&all);
}

/* What goes under a list, where that leaves the list most of the screen. */
static void lay_out_asides(struct screen *foot, const struct live_state *state, size_t room)
{
    struct screen all = {.width = foot->width};
    const struct tab *tab = &live_tabs[state->tab];
    if (tab->source == TAB_STATS && tab->kind == SPAN_SYSCALL)
        add_beside_syscalls(&all, state);
    add_notes(&all, state);
    screen_copy(foot, &all, 0, room);
    screen_clear(&all);
}

void live_layout(struct screen *screen, struct live_state *state)
{
    struct screen body = {.width = screen->width}, foot = body;
    if (screen->height >= LEAST_HEIGHT_FOR_FRAME) {
        add_headline(screen, state);
        add_tabs(screen, state);
        if (state->interval && !state->opened)
            lay_out_asides(&foot, state, (screen->height - LEAST_HEIGHT_FOR_FRAME) / 2);
        add_keys(&foot, state);
    }
    body.height = screen->height - screen->lines.count - foot.lines.count;
    if (state->opened)
        lay_out_opened_row(&body, state);
    else
        lay_out_list(&body, state);
    while (body.lines.count < body.height)
        screen_add(&body, LOOK_PLAIN, "");

    screen_copy(screen, &body, 0, body.height);
    screen_copy(screen, &foot, 0, foot.lines.count);
    screen_clear(&body);
    screen_clear(&foot);
}
