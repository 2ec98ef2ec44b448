/* What the views share: walking a profile's rows, and summing time by name. */
#pragma once

#include "report/views/views.h"

bool scope_has_process(const struct scope *scope, const struct process_profile *process);
bool filter_has_class(enum class_filter filter, enum wait_class wait_class);

typedef void row_visitor(void *context, const struct process_profile *process,
                         const struct row *row);

void visit_rows(const struct profile *profile, enum row_kind kind, const struct scope *scope,
                enum class_filter classes, row_visitor *visit, void *context);

struct group {
    struct table_row row; /* without cells */
    int64_t sort_value;
};

typedef ARRAY_OF(struct group *) group_list;

/* All the rows of table_of_stats, in order. The caller frees each, and its stats. */
group_list group_rows(const struct profile *profile, const struct query *query);

struct named_time {
    char *name;
    int64_t ns;
    int64_t self_ns;
    bool estimated;
    const void *last_added; /* for callers that count a thing once */
};

/* All zeros is an empty one. */
struct ranking {
    Hash_table *index;
    ARRAY_OF(struct named_time *) entries;
};

/* Finds or adds. */
struct named_time *ranking_entry(struct ranking *ranking, const char *name);
/* By self time, then by time, then by name. */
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
