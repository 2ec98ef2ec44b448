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

void visit_rows(const struct profile *profile, enum row_kind kind, const struct scope *scope,
                enum class_filter classes, row_visitor *visit, void *context)
{
    ARRAY_FOREACH (process, &profile->processes) {
        if (!scope_has_process(scope, *process))
            continue;
        ARRAY_FOREACH (row, &(*process)->rows) {
            if ((*row)->key.kind == kind && filter_has_class(classes, (*row)->key.wait_class) &&
                scope_has_row(scope, *row))
                visit(context, *process, *row);
        }
    }
}

struct named_time *ranking_entry(struct ranking *ranking, const char *name)
{
    if (!ranking->index)
        ranking->index = lookup_by_name_new(NULL);
    struct named_time *entry = lookup_name(ranking->index, name);
    if (!entry) {
        entry = NEW(struct named_time);
        entry->name = copy_text(name);
        lookup_add(ranking->index, entry);
        ARRAY_PUSH(&ranking->entries, entry);
    }
    return entry;
}

static int compare_named_times(const void *left_entry, const void *right_entry)
{
    const struct named_time *left = *(struct named_time *const *)left_entry;
    const struct named_time *right = *(struct named_time *const *)right_entry;
    return largest_first(left->self_ns, right->self_ns)
               ?: largest_first(left->ns, right->ns) ?: strcmp(left->name, right->name);
}

void ranking_sort(struct ranking *ranking)
{
    ARRAY_SORT(&ranking->entries, compare_named_times);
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
