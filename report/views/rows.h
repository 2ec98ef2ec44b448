/* What the views share: walking a profile's rows, and summing time by name. */
#pragma once

#include "report/views/views.h"

bool scope_has_process(const struct scope *scope, const struct process_profile *process);
bool filter_has_class(enum class_filter filter, enum wait_class wait_class);

/* for (struct row_cursor at = {profile, .filter = filter}; next_row(&at);) */
struct row_cursor {
    const struct profile *profile;
    struct row_filter filter;
    const struct process_profile *process;
    const struct row *row;
    size_t process_index, row_index;
};

bool next_row(struct row_cursor *at);

typedef ARRAY_OF(struct table_row *) group_list;

/* All the rows of table_of_stats, in order and without cells. The caller frees each, and its stats.
 */
group_list group_rows(const struct profile *profile, const struct query *query);

struct ranked_name {
    char *name;
    int64_t weight; /* a time or a count */
    int64_t self_weight;
    bool estimated;
    const void *source; /* for the caller's use */
};

/* Sums weights by name. All zeros is an empty ranking. */
struct ranking {
    Hash_table *index;
    ARRAY_OF(struct ranked_name *) entries;
};

/* Returns the entry of NAME, which it creates if need be. */
struct ranked_name *ranking_add(struct ranking *ranking, const char *name, int64_t weight);
/* By self weight, then by weight, then by name. */
void ranking_sort(struct ranking *ranking);
void ranking_clear(struct ranking *ranking);

/* "fdatasync 61%" or "/var/log/app.log": where most of a row's time went, or NULL. */
char *mostly_text(const struct profile *profile, const struct table_row *row,
                  enum class_filter classes);

/* In millionths, or UNMEASURED. */
int64_t share_of(int64_t part, int64_t whole);

/* For qsort: negative if LEFT is the larger. */
static inline int largest_first(int64_t left, int64_t right)
{
    return (left < right) - (left > right);
}

/* Adds the figures of FROM, but not its cells. */
void table_row_add(struct table_row *into, const struct table_row *from);
/* "flush < save < main": the innermost DEPTH callers of OPERATION, or NULL. STACK may be NULL. */
char *stack_as_chain(const char *stack, const char *operation, size_t depth);
