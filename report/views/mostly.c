/* The MOSTLY ON and MOSTLY IN columns. */

#include "report/views/rows.h"

#include <string.h>

enum { NEARLY_ALL = WHOLE_SHARE / 100 * 95, TOO_LITTLE = WHOLE_SHARE / 100 * 5 };

static void add_by_operation(void *ranking, const struct process_profile *process UNUSED,
                             const struct row *row)
{
    add_to(&ranking_entry(ranking, row->key.operation)->ns, row->stats.total_ns);
}

static void add_by_target(void *ranking, const struct process_profile *process UNUSED,
                          const struct row *row)
{
    add_to(&ranking_entry(ranking, row->key.label)->ns, row->stats.total_ns);
}

static char *with_share(const char *name, int64_t ns, int64_t total_ns)
{
    int64_t share = share_of(ns, total_ns);
    if (share < TOO_LITTLE)
        return NULL;
    if (share >= NEARLY_ALL)
        return copy_text(name);
    return format_text("%s %s", name, format_share((double)share / WHOLE_SHARE).text);
}

/* When no one file has half of the time: the deepest directory of the busiest that has. */
static char *busy_directory(const struct ranking *targets, int64_t total_ns)
{
    const char *busiest = targets->entries.items[0]->name;
    for (size_t length = strlen(busiest); *busiest == '/' && length > 1; length--) {
        if (busiest[length - 1] != '/')
            continue;
        int64_t ns = 0;
        ARRAY_FOREACH (target, &targets->entries)
            add_to(&ns, strncmp((*target)->name, busiest, length) == 0 ? (*target)->ns : 0);
        if (ns >= total_ns / 2) {
            AUTO_FREE char *pattern = format_text("%.*s*", (int)length, busiest);
            return with_share(pattern, ns, total_ns);
        }
    }
    return NULL;
}

char *mostly_text(const struct profile *profile, const struct table_row *row,
                  enum class_filter classes)
{
    const struct scope *scope = &row->scope;
    struct ranking ranking = {0};
    if (!scope->operation) {
        enum row_kind kind = scope->thread ? ROW_THREAD : scope->target ? ROW_TARGET : ROW_SYSCALL;
        visit_rows(profile, kind, scope, classes, add_by_operation, &ranking);
    } else if (!scope->thread && !scope->target) {
        visit_rows(profile, ROW_TARGET, scope, classes, add_by_target, &ranking);
    }
    if (ranking.entries.count == 0)
        return NULL;
    struct named_time *folded = lookup_name(ranking.index, OTHER_TARGETS);
    if (folded)
        folded->ns = 0;
    ranking_sort(&ranking);
    const struct named_time *first = ranking.entries.items[0];
    int64_t total_ns = row->stats.total_ns;
    char *text = first->ns < total_ns / 2 ? busy_directory(&ranking, total_ns) : NULL;
    if (!text)
        text = with_share(first->name, first->ns, total_ns);
    ranking_clear(&ranking);
    return text;
}
