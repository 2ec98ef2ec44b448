#include "report/live/state.h"

enum { DEFAULT_ROWS = 500 };

static struct report report_of(const struct live_state *state)
{
    return (struct report){live_profile(state), &state->options, LAYOUT_LIVE,
                           .top = state->options.top ?: DEFAULT_ROWS};
}

void live_state_init(struct live_state *state, const struct report_options *options)
{
    *state = (struct live_state){.total = profile_new(), .options = *options};
    struct report report = report_of(state);
    state->tabs = sections_of(&report);
    unsigned keys = options->by == BY_DEFAULT ? 0 : grouping_keys(options->by);
    for (size_t tab = state->tabs.count; keys && tab-- > 0;) {
        if (state->tabs.items[tab]->query.keys == keys)
            state->tab = tab;
    }
}

void live_state_clear(struct live_state *state)
{
    live_unpin(state);
    profile_free(state->interval);
    profile_free(state->total);
    free(state->tabs.items);
}

const struct profile *live_profile(const struct live_state *state)
{
    return state->cumulative || !state->interval ? state->total : state->interval;
}

bool live_tab_is_offered(const struct live_state *state, size_t tab)
{
    if (profile_has(state->total, state->tabs.items[tab]->rows))
        return true;
    /* Until the run has rows of some kind, the tabs of syscalls are offered. */
    ARRAY_FOREACH (other, &state->tabs) {
        if (profile_has(state->total, (*other)->rows))
            return false;
    }
    return state->tabs.items[tab]->rows == ROW_SYSCALL;
}

void live_change_tab(struct live_state *state, int step)
{
    do
        state->tab = (state->tab + state->tabs.count + step) % state->tabs.count;
    while (!live_tab_is_offered(state, state->tab));
    live_unpin(state);
}

static bool is_pinned(const struct pinned_row *pin, const struct table_row *row)
{
    const struct scope *scope = &row->scope;
    return pin->set && !row->rest && (!scope->process || scope->process->id == pin->process_id) &&
           scope->tid == pin->scope.tid && !compare_text(scope->name, pin->scope.name) &&
           !compare_text(scope->operation, pin->scope.operation) &&
           !compare_text(scope->target, pin->scope.target) &&
           !compare_text(scope->thread, pin->scope.thread);
}

struct table *live_table(struct live_state *state)
{
    struct report report = report_of(state);
    struct table *table = section_table(&report, state->tabs.items[state->tab]);
    for (size_t i = 0; i < table->rows.count; i++) {
        if (is_pinned(&state->pin, &table->rows.items[i]))
            state->cursor = i;
    }
    state->cursor = MIN(state->cursor, MAX(table->rows.count, 1) - 1);
    return table;
}

void live_unpin(struct live_state *state)
{
    const struct scope *scope = &state->pin.scope;
    free((char *)scope->name);
    free((char *)scope->operation);
    free((char *)scope->target);
    free((char *)scope->thread);
    state->pin = (struct pinned_row){0};
    state->opened = false;
    state->cursor = state->scroll = 0;
}

static struct pinned_row pin_of(const struct scope *scope)
{
    return (struct pinned_row){.set = true,
                               .has_process = scope->process,
                               .process_id = scope->process ? scope->process->id : 0,
                               .scope = {.name = copy_text(scope->name),
                                         .operation = copy_text(scope->operation),
                                         .target = copy_text(scope->target),
                                         .thread = copy_text(scope->thread),
                                         .tid = scope->tid}};
}

void live_move_cursor(struct live_state *state, long rows)
{
    AUTO_TABLE struct table *table = live_table(state);
    size_t cursor = MAX(MIN((long)state->cursor + rows, (long)table->rows.count - 1), 0);
    size_t scroll = state->scroll;
    live_unpin(state);
    state->cursor = cursor;
    state->scroll = scroll;
    if (state->tabs.items[state->tab]->query.keys && table->rows.count &&
        !table->rows.items[cursor].rest)
        state->pin = pin_of(&table->rows.items[cursor].scope);
}

struct query live_pinned_query(const struct live_state *state)
{
    static const struct process_profile no_process;
    struct report report = report_of(state);
    struct query query = section_query(&report, state->tabs.items[state->tab]);
    query.scope = state->pin.scope;
    if (state->pin.has_process) {
        query.scope.process = &no_process;
        ARRAY_FOREACH (process, &live_profile(state)->processes) {
            if ((*process)->id == state->pin.process_id)
                query.scope.process = *process;
        }
    }
    return query;
}
