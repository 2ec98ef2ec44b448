#include "report/views/rows.h"

#include <string.h>

static bool matches(const char *wanted, const char *text)
{
    return !wanted || strcmp(wanted, text) == 0;
}

bool scope_has_process(const struct scope *scope, const struct process_profile *process)
{
    return (!scope->process || scope->process == process) && matches(scope->host, process->host) &&
           matches(scope->name, process->name);
}

static bool scope_has_row(const struct scope *scope, const struct row *row)
{
    if (scope->tid && scope->tid != row->key.tid)
        return false;
    if (scope->thread && !scope->tid && (row->key.tid || !matches(scope->thread, row->key.label)))
        return false;
    return matches(scope->operation, row->key.operation) && matches(scope->target, row->key.label);
}

bool filter_has_class(enum class_filter filter, enum wait_class wait_class)
{
    return filter == CLASSES_ALL || (filter == CLASSES_IDLE) == (wait_class == WAIT_IDLE);
}

bool next_row(struct row_cursor *at)
{
    const struct row_filter *filter = &at->filter;
    for (; at->process_index < at->profile->processes.count; at->process_index++) {
        at->process = at->profile->processes.items[at->process_index];
        if (at->row_index == 0 && !scope_has_process(&filter->scope, at->process))
            continue;
        while (at->row_index < at->process->rows.count) {
            const struct row *row = at->row = at->process->rows.items[at->row_index++];
            if (row->key.kind == filter->kind &&
                filter_has_class(filter->classes, row->key.wait_class) &&
                scope_has_row(&filter->scope, row))
                return true;
        }
        at->row_index = 0;
    }
    return false;
}

struct stats sum_rows(const struct profile *profile, struct row_filter filter)
{
    struct stats sum = {0};
    for (struct row_cursor at = {profile, .filter = filter}; next_row(&at);) {
        add_to(&sum.calls, at.row->stats.calls);
        add_to(&sum.total_ns, at.row->stats.total_ns);
    }
    return sum;
}

struct ranked_name *ranking_add(struct ranking *ranking, const char *name, int64_t weight)
{
    if (!ranking->index)
        ranking->index = lookup_by_name_new(NULL);
    struct ranked_name *entry = lookup_name(ranking->index, name);
    if (!entry) {
        entry = NEW(struct ranked_name);
        entry->name = copy_text(name);
        lookup_add(ranking->index, entry);
        ARRAY_PUSH(&ranking->entries, entry);
    }
    add_to(&entry->weight, weight);
    return entry;
}

static int heaviest_first(const void *left_entry, const void *right_entry)
{
    const struct ranked_name *left = *(struct ranked_name *const *)left_entry;
    const struct ranked_name *right = *(struct ranked_name *const *)right_entry;
    return largest_first(left->self_weight, right->self_weight)
               ?: largest_first(left->weight, right->weight) ?: strcmp(left->name, right->name);
}

void ranking_sort(struct ranking *ranking)
{
    ARRAY_SORT(&ranking->entries, heaviest_first);
}

void ranking_clear(struct ranking *ranking)
{
    ARRAY_FOREACH (entry, &ranking->entries) {
        free((*entry)->name);
        free(*entry);
    }
    free(ranking->entries.items);
    if (ranking->index)
        hash_free(ranking->index);
    *ranking = (struct ranking){0};
}

int64_t share_of(int64_t part, int64_t whole)
{
    if (part < 0 || whole <= 0)
        return UNMEASURED;
    return (int64_t)((double)MIN(part, whole) / (double)whole * WHOLE_SHARE + 0.5);
}
