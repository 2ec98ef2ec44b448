#include "report/views/views.h"

static void add_table_by(table_list *tables, const struct profile *profile, struct query query,
                         unsigned key, size_t least_rows)
{
    query.keys = key;
    query.mostly = false;
    struct table *table = table_of_stats(profile, &query);
    if (table->rows.count >= least_rows)
        ARRAY_PUSH(tables, table);
    else
        table_free(table);
}

table_list breakdown_new(const struct profile *profile, const struct query *row)
{
    const struct scope *scope = &row->scope;
    bool syscalls = row->kind == SPAN_SYSCALL;
    bool one_thread = scope->tid || scope->thread;
    table_list tables = {0};
    if (syscalls && !scope->operation)
        add_table_by(&tables, profile, *row, KEY_OPERATION, 1);
    if (syscalls && !scope->target && !one_thread)
        add_table_by(&tables, profile, *row, KEY_TARGET, 1);
    if (!scope->process && profile->processes.count > 1)
        add_table_by(&tables, profile, *row, KEY_PROCESS, 1);
    else if (syscalls && !scope->target && !one_thread)
        add_table_by(&tables, profile, *row, KEY_THREAD, 2);
    return tables;
}

void breakdown_free(table_list *tables)
{
    ARRAY_FOREACH (table, tables)
        table_free(*table);
    free(tables->items);
}
