#include "report/views/views.h"

struct table *table_of_breakdown(const struct profile *profile, struct query row, int which)
{
    const struct scope *scope = &row.scope;
    bool syscalls = row.kind == SPAN_SYSCALL;
    bool divisible = syscalls && !scope->target && !scope->tid && !scope->thread;
    const unsigned keys[BREAKDOWN_COUNT] = {
        syscalls && !scope->operation ? KEY_OPERATION : 0,
        divisible ? KEY_TARGET : 0,
        !scope->process && profile->processes.count > 1 ? KEY_PROCESS
        : divisible                                     ? KEY_THREAD
                                                        : 0,
    };
    row.keys = keys[which];
    row.mostly = false;
    struct table *table = row.keys ? table_of_stats(profile, &row) : NULL;
    if (table && table->rows.count >= (row.keys == KEY_THREAD ? 2 : 1))
        return table;
    table_free(table);
    return NULL;
}
