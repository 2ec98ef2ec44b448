/* Opens, updates and closes the live view, and handles its keys. */
#include "report/live/live.h"

#include "report/live/layout.h"
#include "report/live/terminal.h"

#include <curses.h>

enum { PAGE_ROWS = 10, ALL_ROWS = 1 << 20, CONTROL_L = '\f', ESCAPE = 27 };

struct live_view {
    struct live_state state;
    bool wants_screen;
    /* The sum of the intervals that came during a pause, and the last one. Either may be NULL. */
    struct profile *pending, *latest;
};

struct live_view *live_open(const struct report_options *options, char **error)
{
    if ((*error = terminal_open()))
        return NULL;
    struct live_view *live = NEW(struct live_view);
    live_state_init(&live->state, options);
    return live;
}

void live_close(struct live_view *live)
{
    if (!live)
        return;
    terminal_close();
    live_state_clear(&live->state);
    profile_free(live->pending);
    profile_free(live->latest);
    free(live);
}

static void draw(struct live_view *live)
{
    if (live_descriptor(live) < 0)
        return;
    struct screen screen = terminal_blank_screen();
    live_layout(&screen, &live->state);
    terminal_draw(&screen);
    screen_clear(&screen);
}

void live_resume(struct live_view *live)
{
    live->wants_screen = true;
    terminal_resume();
    draw(live);
}

void live_suspend(struct live_view *live)
{
    live->wants_screen = false;
    terminal_suspend();
}

int live_descriptor(const struct live_view *live UNUSED)
{
    return terminal_descriptor();
}

static void apply_pending(struct live_view *live)
{
    struct live_state *state = &live->state;
    if (state->paused || !live->latest)
        return;
    profile_append(state->total, live->pending ? live->pending : live->latest);
    profile_free(live->pending);
    profile_free(state->interval);
    state->interval = live->latest;
    live->pending = live->latest = NULL;
    if (!live_tab_is_offered(state, state->tab))
        live_change_tab(state, 1);
}

void live_show(struct live_view *live, struct profile *interval)
{
    if (live->state.paused) {
        if (!live->pending)
            live->pending = profile_new();
        profile_append(live->pending, interval);
    }
    profile_free(live->latest);
    live->latest = interval;
    apply_pending(live);
    /* No signal tells a running job that it has come to the foreground. */
    if (live->wants_screen && live_descriptor(live) < 0)
        terminal_resume();
    draw(live);
}

/* live_layout clamps the scroll position. */
static void move_by(struct live_state *state, long rows)
{
    if (state->opened)
        state->scroll = MAX((long)state->scroll + rows, 0);
    else
        live_move_cursor(state, rows);
}

static void open_or_close(struct live_state *state)
{
    if (!state->opened)
        live_move_cursor(state, 0);
    state->opened = !state->opened && state->pin.set;
    state->scroll = 0;
}

static void change_sort(struct live_state *state, int step)
{
    state->options.sort = ((int)state->options.sort + SORT_KEY_COUNT + step) % SORT_KEY_COUNT;
    if (!state->opened)
        live_unpin(state);
}

static long rows_moved(int key)
{
    static const int rows[KEY_MAX] = {
        [KEY_UP] = -1,  ['k'] = -1, [KEY_PPAGE] = -PAGE_ROWS, [KEY_HOME] = -ALL_ROWS,
        [KEY_DOWN] = 1, ['j'] = 1,  [KEY_NPAGE] = PAGE_ROWS,  [KEY_END] = ALL_ROWS,
    };
    return key < KEY_MAX ? rows[key] : 0;
}

static void handle_key(struct live_view *live, int key)
{
    struct live_state *state = &live->state;
    switch (key) {
    case KEY_LEFT:
    case KEY_BTAB:
        live_change_tab(state, -1);
        break;
    case KEY_RIGHT:
    case '\t':
    case 'g':
        live_change_tab(state, 1);
        break;
    case 's':
    case 'S':
        change_sort(state, key == 's' ? 1 : -1);
        break;
    case KEY_ENTER:
    case '\n':
        open_or_close(state);
        break;
    case KEY_BACKSPACE:
    case ESCAPE:
        if (state->opened)
            open_or_close(state);
        else
            live_unpin(state);
        break;
    case 'p':
    case ' ':
        state->paused = !state->paused;
        apply_pending(live);
        break;
    case 'i':
        state->options.rank_idle = !state->options.rank_idle;
        break;
    case 'c':
        state->cumulative = !state->cumulative;
        break;
    case CONTROL_L:
        terminal_resume();
        break;
    default:
        if (rows_moved(key))
            move_by(state, rows_moved(key));
    }
}

bool live_handle_input(struct live_view *live)
{
    for (int key; terminal_descriptor() >= 0 && (key = getch()) != ERR;) {
        if (key == 'q')
            return false;
        handle_key(live, key);
    }
    draw(live);
    return !terminal_is_gone();
}
