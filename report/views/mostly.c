/* The MOSTLY ON and MOSTLY IN columns. */
#include "report/views/rows.h"

#include <string.h>

enum { NEARLY_ALL = WHOLE_SHARE / 100 * 95, TOO_LITTLE = WHOLE_SHARE / 100 * 5 };

static char *with_share(const char *name, int64_t ns, int64_t total_ns)
{
    int64_t share = share_of(ns, total_ns);
    if (share < TOO_LITTLE)
        return NULL;
    if (share >= NEARLY_ALL)
        return copy_text(name);
    return format_text("%s %s", name, format_share((double)share / WHOLE_SHARE).text);
}

/* The deepest directory above the busiest file that has half of the time, or NULL. */
static char *busy_directory(const struct ranking *targets, int64_t total_ns)
{
    const char *busiest = targets->entries.items[0]->name;
    for (size_t length = strlen(busiest); *busiest == '/' && length > 1; length--) {
        if (busiest[length - 1] != '/')
            continue;
        int64_t ns = 0;
        ARRAY_FOREACH (target, &targets->entries)
            add_to(&ns, strncmp((*target)->name, busiest, length) == 0 ? (*target)->weight : 0);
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
    if (scope->operation && (scope->thread || scope->target))
        return NULL;
    bool by_target = scope->operation || scope->target;
    struct row_filter filter = {scope->thread ? ROW_THREAD
                                : by_target   ? ROW_TARGET
                                              : ROW_SYSCALL,
                                *scope, classes};
    struct ranking ranking = {0};
    for (struct row_cursor at = {profile, .filter = filter}; next_row(&at);)
        ranking_add(&ranking, scope->operation ? at.row->key.label : at.row->key.operation,
                    at.row->stats.total_ns);
    if (ranking.entries.count == 0)
        return NULL;
    struct ranked_name *folded = lookup_name(ranking.index, OTHER_TARGETS);
    if (folded)
        folded->weight = 0;
    ranking_sort(&ranking);
    const struct ranked_name *first = ranking.entries.items[0];
    int64_t total_ns = row->stats.total_ns;
    char *text = first->weight < total_ns / 2 ? busy_directory(&ranking, total_ns) : NULL;
    if (!text)
        text = with_share(first->name, first->weight, total_ns);
    ranking_clear(&ranking);
    return text;
}
