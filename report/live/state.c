#include "report/live/state.h"

#include <string.h>

enum { DEFAULT_ROWS = 500 };

const struct tab live_tabs[] = {
    {"syscalls", TAB_STATS, SPAN_SYSCALL, KEY_OPERATION, ROW_SYSCALL},
    {"processes", TAB_STATS, SPAN_SYSCALL, KEY_PROCESS, ROW_SYSCALL},
    {"threads", TAB_STATS, SPAN_SYSCALL, KEY_THREAD, ROW_SYSCALL},
    {"names", TAB_STATS, SPAN_SYSCALL, KEY_NAME, ROW_SYSCALL},
    {"targets", TAB_STATS, SPAN_SYSCALL, KEY_TARGET, ROW_SYSCALL},
    {"replies", TAB_STATS, SPAN_REPLY, KEY_TARGET, ROW_REPLY},
    {"faults", TAB_STATS, SPAN_FAULT, KEY_TARGET, ROW_FAULT},
    {"wake-ups", TAB_STATS, SPAN_WAKEUP, KEY_THREAD, ROW_WAKEUP},
    {"cpu", TAB_CPU, .needs = ROW_SAMPLE},
    {"in flight", TAB_IN_FLIGHT, .needs = ROW_SYSCALL},
};
const size_t live_tab_count = COUNT_OF(live_tabs);

void live_state_init(struct live_state *state, const struct report_options *options)
{
    static const unsigned first_keys[BY_ALL + 1] = {[BY_PROCESS] = KEY_PROCESS,
                                                    [BY_THREAD] = KEY_THREAD,
                                                    [BY_NAME] = KEY_NAME,
                                                    [BY_TARGET] = KEY_TARGET};
    *state = (struct live_state){.total = profile_new(),
                                 .rank_idle = options->rank_idle,
                                 .sort = options->sort,
                                 .top = options->top ? options->top : DEFAULT_ROWS};
    while (first_keys[options->by] && live_tabs[state->tab].keys != first_keys[options->by])
        state->tab++;
}

void live_state_clear(struct live_state *state)
{
    live_unpin(state);
    profile_free(state->interval);
    profile_free(state->total);
}

const struct profile *live_profile(const struct live_state *state)
{
    return state->cumulative || !state->interval ? state->total : state->interval;
}

enum class_filter live_classes(const struct live_state *state)
{
    return state->rank_idle ? CLASSES_ALL : CLASSES_RANKED;
}

bool live_tab_is_offered(const struct live_state *state, size_t tab)
{
    if (profile_has(state->total, live_tabs[tab].needs))
        return true;
    /* With no rows of any kind, the syscalls are what is awaited. */
    for (size_t other = 0; other < live_tab_count; other++) {
        if (profile_has(state->total, live_tabs[other].needs))
            return false;
    }
    return live_tabs[tab].needs == ROW_SYSCALL;
}

void live_change_tab(struct live_state *state, int step)
{
    do
        state->tab = (state->tab + live_tab_count + step) % live_tab_count;
    while (!live_tab_is_offered(state, state->tab));
    live_unpin(state);
}

static bool same_text(const char *left, const char *right)
{
    return left && right ? strcmp(left, right) == 0 : left == right;
}

static bool is_pinned(const struct pinned_row *pin, const struct table_row *row)
{
    const struct scope *scope = &row->scope;
    return pin->set && !row->rest && (!scope->process || scope->process->id == pin->process_id) &&
           scope->tid == pin->scope.tid && same_text(scope->name, pin->scope.name) &&
           same_text(scope->operation, pin->scope.operation) &&
           same_text(scope->target, pin->scope.target) &&
           same_text(scope->thread, pin->scope.thread);
}

static struct query tab_query(const struct live_state *state)
{
    const struct tab *tab = &live_tabs[state->tab];
    return (struct query){.kind = tab->kind,
                          .keys = tab->keys,
                          .classes = live_classes(state),
                          .sort = state->sort,
                          .top = state->top,
                          .mostly = tab->kind == SPAN_SYSCALL};
}

static struct table *tab_table(const struct live_state *state)
{
    const struct profile *profile = live_profile(state);
    if (live_tabs[state->tab].source == TAB_IN_FLIGHT)
        return table_of_in_flight(profile, CLASSES_ALL);
    if (live_tabs[state->tab].source == TAB_CPU)
        return table_of_code(profile, &(struct stack_query){.kind = ROW_SAMPLE}, false, state->top);
    struct query query = tab_query(state);
    return table_of_stats(profile, &query);
}

struct table *live_table(struct live_state *state)
{
    struct table *table = tab_table(state);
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
    if (live_tabs[state->tab].source == TAB_STATS && table->rows.count &&
        !table->rows.items[cursor].rest)
        state->pin = pin_of(&table->rows.items[cursor].scope);
}

struct query live_pinned_query(const struct live_state *state)
{
    static const struct process_profile absent;
    struct query query = tab_query(state);
    query.scope = state->pin.scope;
    if (state->pin.has_process) {
        query.scope.process = &absent;
        ARRAY_FOREACH (process, &live_profile(state)->processes) {
            if ((*process)->id == state->pin.process_id)
                query.scope.process = *process;
        }
    }
    return query;
}
