/* Sums a profile's rows as a query asks, and sorts the sums. */
#include "report/views/rows.h"

#include <string.h>

const char *const SORT_NAMES[] = {
    [SORT_TIME] = "time", [SORT_CALLS] = "calls", [SORT_ERRORS] = "errors", [SORT_P99] = "p99",
    [SORT_MAX] = "max",   [SORT_CPU] = "cpu",     [SORT_BYTES] = "bytes",   [SORT_NAME] = "name",
};

unsigned grouping_keys(enum grouping by)
{
    static const unsigned keys[] = {
        [BY_DEFAULT] = KEY_PROCESS,
        [BY_PROCESS] = KEY_PROCESS,
        [BY_THREAD] = KEY_THREAD,
        [BY_NAME] = KEY_NAME,
        [BY_TARGET] = KEY_TARGET,
        [BY_HOST] = KEY_HOST,
        [BY_ALL] = 0,
    };
    return keys[by];
}

unsigned export_keys(enum span_kind kind, enum grouping by)
{
    unsigned keys = grouping_keys(by);
    if (keys & KEY_THREAD)
        keys |= KEY_PROCESS;
    if (kind == SPAN_SYSCALL)
        return keys | KEY_OPERATION;
    return keys | (kind == SPAN_WAKEUP ? KEY_THREAD : KEY_TARGET);
}

static int compare_processes(const struct process_profile *left,
                             const struct process_profile *right)
{
    if (left == right || !left || !right)
        return 0;
    return strcmp(left->name, right->name)
               ?: strcmp(left->host, right->host)
                      ?: left->pid - right->pid ?: strcmp(left->title, right->title);
}

static int compare_scopes(const struct scope *left, const struct scope *right)
{
    int order = compare_text(left->host, right->host);
    order = order ?: compare_text(left->name, right->name);
    order = order ?: compare_processes(left->process, right->process);
    order = order ?: compare_text(left->thread, right->thread);
    order = order ?: left->tid - right->tid;
    order = order ?: compare_text(left->target, right->target);
    return order ?: compare_text(left->operation, right->operation);
}

static size_t hash_group(const void *entry, size_t bucket_count)
{
    const struct scope *scope = &((const struct table_row *)entry)->scope;
    const char *texts[] = {scope->host, scope->name, scope->operation, scope->target};
    uint64_t hash = (uintptr_t)scope->process + scope->tid;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        hash = texts[i] ? hash_bytes(texts[i], strlen(texts[i]), hash) : hash;
    return hash % bucket_count;
}

static bool same_group(const void *left_entry, const void *right_entry)
{
    const struct scope *left = &((const struct table_row *)left_entry)->scope;
    const struct scope *right = &((const struct table_row *)right_entry)->scope;
    return left->process == right->process && compare_scopes(left, right) == 0;
}

static struct scope scope_for(const struct query *query, const struct process_profile *process,
                              const struct row *row)
{
    struct scope scope = query->scope;
    if (query->keys & (KEY_PROCESS | KEY_THREAD))
        scope.process = process;
    if (query->keys & KEY_HOST)
        scope.host = process->host;
    if (query->keys & KEY_NAME)
        scope.name = process->name;
    if (query->keys & KEY_OPERATION)
        scope.operation = row->key.operation;
    if ((query->keys & KEY_TARGET) && row->key.kind != ROW_WAKEUP)
        scope.target = row->key.label;
    if ((query->keys & KEY_THREAD) &&
        (row->key.kind == ROW_THREAD || row->key.kind == ROW_WAKEUP)) {
        scope.tid = row->key.tid;
        scope.thread = row_thread_name(process, row);
    }
    return scope;
}

/* Rows of processes and threads are listed, with all their calls, even if they only idled. */
static bool keeps_idle_groups(const struct query *query)
{
    return query->classes == CLASSES_RANKED && !(query->keys & (KEY_OPERATION | KEY_TARGET));
}

static void add_to_group(struct table_row *group, const struct query *query,
                         const struct process_profile *process, const struct row *row)
{
    add_to(&group->class_ns[row->key.wait_class], row->stats.total_ns);
    add_to(&group->all_calls, row->stats.calls);
    if (!filter_has_class(query->classes, row->key.wait_class))
        return;
    stats_merge(&group->stats, &row->stats);
    if (query->kind == SPAN_SYSCALL)
        group->resolution_ns = MAX(group->resolution_ns, process->resolution_ns);
}

static enum row_kind source_for(const struct query *query)
{
    if (query->kind != SPAN_SYSCALL)
        return SPAN_ROW_KINDS[query->kind];
    if ((query->keys & KEY_THREAD) || query->scope.thread || query->scope.tid)
        return ROW_THREAD;
    return (query->keys & KEY_TARGET) || query->scope.target ? ROW_TARGET : ROW_SYSCALL;
}

static int64_t sort_value(const struct table_row *row, enum sort_key key)
{
    static const enum column_id figures[] = {
        [SORT_TIME] = COL_TOTAL, [SORT_CALLS] = COL_CALLS, [SORT_ERRORS] = COL_ERRORS,
        [SORT_P99] = COL_P99,    [SORT_MAX] = COL_MAX,     [SORT_CPU] = COL_CPU,
        [SORT_BYTES] = COL_BYTES};
    return key == SORT_NAME ? 0 : figure_cell(row, figures[key]).number;
}

static int compare_groups(const void *left_entry, const void *right_entry, void *sort)
{
    const struct table_row *left = *(struct table_row *const *)left_entry;
    const struct table_row *right = *(struct table_row *const *)right_entry;
    int order = largest_first(left->sort_value, right->sort_value);
    if (*(enum sort_key *)sort != SORT_NAME) {
        order = order ?: largest_first(left->stats.total_ns, right->stats.total_ns);
        order = order ?: largest_first(left->all_calls, right->all_calls);
    }
    return order ?: compare_scopes(&left->scope, &right->scope);
}

void table_row_add(struct table_row *into, const struct table_row *from)
{
    stats_merge(&into->stats, &from->stats);
    add_to(&into->all_calls, from->all_calls);
    for (int i = 0; i < WAIT_CLASS_COUNT; i++)
        add_to(&into->class_ns[i], from->class_ns[i]);
    into->resolution_ns = MAX(into->resolution_ns, from->resolution_ns);
}

static bool is_mostly_unclear_futex(const struct table_row *row)
{
    return row->class_ns[WAIT_UNCLEAR] > row->stats.total_ns / 2 && is_futex(row->scope.operation);
}

/* A thread pool's futex waits can add up to many times the trace, and would push the real work
 * down. So unclear futex waits move to the end of the rows shown, unless all else is negligible. */
static void demote_unclear_futexes(group_list *list, size_t top, int64_t duration_ns)
{
    enum { USUALLY_SHOWN = 10, NEGLIGIBLE_RATIO = 100 };
    struct table_row **groups = list->items;
    size_t end = MIN(list->count, top ?: USUALLY_SHOWN);
    int64_t certain_ns = 0;
    for (size_t i = 0; i < list->count; i++)
        add_to(&certain_ns, is_mostly_unclear_futex(groups[i]) ? 0 : groups[i]->stats.total_ns);
    for (size_t at = end; at-- > 0;) {
        struct table_row *group = groups[at];
        if (!is_mostly_unclear_futex(group) ||
            certain_ns < MIN(group->stats.total_ns, duration_ns) / NEGLIGIBLE_RATIO)
            continue;
        memmove(groups + at, groups + at + 1, (--end - at) * sizeof(struct table_row *));
        groups[end] = group;
    }
}

group_list group_rows(const struct profile *profile, const struct query *query)
{
    group_list groups = {0};
    Hash_table *index = allocated(hash_initialize(0, NULL, hash_group, same_group, NULL));
    struct row_filter filter = {source_for(query), query->scope, CLASSES_ALL};
    for (struct row_cursor at = {profile, .filter = filter}; next_row(&at);) {
        struct table_row key = {.scope = scope_for(query, at.process, at.row)};
        struct table_row *group = hash_lookup(index, &key);
        if (!group) {
            group = NEW(struct table_row);
            *group = key;
            ARRAY_PUSH(&groups, lookup_add(index, group));
        }
        add_to_group(group, query, at.process, at.row);
    }
    hash_free(index);
    size_t kept = 0;
    ARRAY_FOREACH (entry, &groups) {
        struct table_row *group = *entry;
        if (!keeps_idle_groups(query))
            group->all_calls = group->stats.calls;
        group->sort_value = sort_value(group, query->sort);
        if (keeps_idle_groups(query) || group->stats.calls || group->stats.partial)
            groups.items[kept++] = group;
        else
            free(group);
    }
    groups.count = kept;
    enum sort_key sort = query->sort;
    if (kept)
        qsort_r(groups.items, kept, sizeof(struct table_row *), compare_groups, &sort);
    if (sort == SORT_TIME && query->classes == CLASSES_RANKED && (query->keys & KEY_OPERATION))
        demote_unclear_futexes(&groups, query->top, profile->duration_ns);
    return groups;
}
