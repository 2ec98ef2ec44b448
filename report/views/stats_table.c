#include "report/views/rows.h"

#include <string.h>

enum field {
    FIELD_HOST,
    FIELD_PID,
    FIELD_TID,
    FIELD_THREAD,
    FIELD_PROCESS,
    FIELD_OPERATION,
    FIELD_TARGET,
    FIELD_CALLS,
    FIELD_PARTIAL,
    FIELD_ERRORS,
    FIELD_RETRIES,
    FIELD_TOTAL,
    FIELD_IDLE,
    FIELD_CPU,
    FIELD_MEAN,
    FIELD_MIN,
    FIELD_P50,
    FIELD_P90,
    FIELD_P99,
    FIELD_MAX,
    FIELD_BYTES,
    FIELD_MOSTLY_ON,
    FIELD_MOSTLY_IN,
    FIELD_COUNT
};

static const struct column COLUMNS[FIELD_COUNT] = {
    {"host", "HOST", .type = COLUMN_TEXT},
    {"pid", "PID", .type = COLUMN_ID},
    {"tid", "TID", .type = COLUMN_ID},
    {"thread", "THREAD", .type = COLUMN_TEXT},
    {"process", "PROCESS", .type = COLUMN_TEXT},
    {"name", "SYSCALL", .type = COLUMN_TEXT},
    {"target", "TARGET", .type = COLUMN_PATH},
    {"calls", "CALLS", .type = COLUMN_COUNT},
    {"partial", "PARTIAL", COLUMN_COUNT, .detail = true, .hides_zero = true},
    {"errors", "ERRORS", COLUMN_COUNT, .hides_zero = true},
    {"retries", "RETRIES", COLUMN_COUNT, .detail = true, .hides_zero = true},
    {"total_ns", "TOTAL", .type = COLUMN_DURATION},
    {"idle_ns", "IDLE", COLUMN_DURATION, .detail = true, .hides_zero = true},
    {"cpu_ns", "CPU", .type = COLUMN_DURATION},
    {"mean_ns", "MEAN", COLUMN_DURATION, .detail = true},
    {"min_ns", "MIN", COLUMN_DURATION, .detail = true},
    {"p50_ns", "P50", .type = COLUMN_DURATION},
    {"p90_ns", "P90", COLUMN_DURATION, .detail = true},
    {"p99_ns", "P99", .type = COLUMN_DURATION},
    {"max_ns", "MAX", .type = COLUMN_DURATION},
    {"bytes", "BYTES", COLUMN_BYTES, .detail = true, .hides_zero = true},
    {"mostly", "MOSTLY ON", .type = COLUMN_PATH},
    {"mostly", "MOSTLY IN", .type = COLUMN_TEXT},
};

/* Where a word suits a kind of span better. */
static const struct column COUNT_COLUMNS[SPAN_KIND_COUNT] = {
    [SPAN_REPLY] = {"calls", "REPLIES", .type = COLUMN_COUNT},
    [SPAN_FAULT] = {"calls", "FAULTS", .type = COLUMN_COUNT},
    [SPAN_WAKEUP] = {"calls", "WAKE-UPS", .type = COLUMN_COUNT},
};

static const struct column TARGET_COLUMNS[SPAN_KIND_COUNT] = {
    [SPAN_REPLY] = {"target", "REPLY TIME OF", .type = COLUMN_PATH},
    [SPAN_FAULT] = {"target", "MAJOR FAULTS IN", .type = COLUMN_PATH},
};

struct group {
    struct table_row row;
    int64_t sort_value;
};

struct gathering {
    const struct query *query;
    Hash_table *index;
    ARRAY_OF(struct group *) groups;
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
    const struct scope *scope = &((const struct group *)entry)->row.scope;
    const char *texts[] = {scope->host, scope->name, scope->operation, scope->target};
    uint64_t hash = (uintptr_t)scope->process + scope->tid;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        hash = texts[i] ? hash_bytes(texts[i], strlen(texts[i]), hash) : hash;
    return hash % bucket_count;
}

static bool same_group(const void *left_entry, const void *right_entry)
{
    const struct scope *left = &((const struct group *)left_entry)->row.scope;
    const struct scope *right = &((const struct group *)right_entry)->row.scope;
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
static bool lists_the_idle(const struct query *query)
{
    return query->classes == CLASSES_RANKED && !(query->keys & (KEY_OPERATION | KEY_TARGET));
}

static void gather(void *context, const struct process_profile *process, const struct row *row)
{
    struct gathering *gathering = context;
    const struct query *query = gathering->query;
    struct group key = {.row.scope = scope_for(query, process, row)};
    struct group *group = hash_lookup(gathering->index, &key);
    if (!group) {
        group = NEW(struct group);
        *group = key;
        lookup_add(gathering->index, group);
        ARRAY_PUSH(&gathering->groups, group);
    }
    add_to(&group->row.class_ns[row->key.wait_class], row->stats.total_ns);
    add_to(&group->row.all_calls, row->stats.calls);
    if (!filter_has_class(query->classes, row->key.wait_class))
        return;
    struct stats stats = row->stats;
    if (query->untimed)
        stats.histogram = (struct histogram){0};
    stats_merge(&group->row.stats, &stats);
    if (query->kind == SPAN_SYSCALL)
        group->row.resolution_ns = MAX(group->row.resolution_ns, process->resolution_ns);
}

static enum row_kind source_for(const struct query *query)
{
    static const enum row_kind kinds[] = {
        [SPAN_REPLY] = ROW_REPLY, [SPAN_FAULT] = ROW_FAULT, [SPAN_WAKEUP] = ROW_WAKEUP};
    if (query->kind != SPAN_SYSCALL)
        return kinds[query->kind];
    if ((query->keys & KEY_THREAD) || query->scope.thread || query->scope.tid)
        return ROW_THREAD;
    return (query->keys & KEY_TARGET) || query->scope.target ? ROW_TARGET : ROW_SYSCALL;
}

static int64_t figure(const struct table_row *row, enum field field)
{
    static const double fractions[] = {0, 0.5, 0.9, 0.99, 1};
    const struct stats *stats = &row->stats;
    switch (field) {
    case FIELD_CALLS:
        return row->all_calls;
    case FIELD_PARTIAL:
        return stats->partial;
    case FIELD_ERRORS:
        return stats_errors(stats) - stats_retries(stats);
    case FIELD_RETRIES:
        return stats_retries(stats);
    case FIELD_TOTAL:
        return stats_total_ns(stats);
    case FIELD_IDLE:
        return row->class_ns[WAIT_IDLE];
    case FIELD_CPU:
        return stats_cpu_ns(stats);
    case FIELD_MEAN:
        return stats_mean_ns(stats);
    case FIELD_BYTES:
        return stats->bytes;
    default:
        return histogram_percentile(&stats->histogram, fractions[field - FIELD_MIN]);
    }
}

static struct cell cell_for(const struct table_row *row, enum field field)
{
    bool of_one_call = field >= FIELD_MEAN && field <= FIELD_MAX;
    return (struct cell){
        .number = figure(row, field),
        .resolution_ns = of_one_call ? row->resolution_ns : 0,
        .estimated = row->stats.estimated && !of_one_call,
        .unclear = field == FIELD_TOTAL && row->class_ns[WAIT_UNCLEAR] > row->stats.total_ns / 4 &&
                   row->stats.total_ns >= row->class_ns[WAIT_UNCLEAR],
    };
}

struct cell figure_cell(const struct table_row *row, const char *key)
{
    enum field field = FIELD_CALLS;
    while (field < FIELD_BYTES && strcmp(COLUMNS[field].key, key) != 0)
        field++;
    return cell_for(row, field);
}

static int64_t sort_value(const struct table_row *row, enum sort_key key)
{
    static const enum field fields[] = {
        [SORT_TIME] = FIELD_TOTAL, [SORT_CALLS] = FIELD_CALLS, [SORT_ERRORS] = FIELD_ERRORS,
        [SORT_P99] = FIELD_P99,    [SORT_MAX] = FIELD_MAX,     [SORT_CPU] = FIELD_CPU,
        [SORT_BYTES] = FIELD_BYTES};
    return key == SORT_NAME ? 0 : figure(row, fields[key]);
}

static int compare_groups(const void *left_entry, const void *right_entry, void *sort)
{
    const struct group *left = *(struct group *const *)left_entry;
    const struct group *right = *(struct group *const *)right_entry;
    int order = largest_first(left->sort_value, right->sort_value);
    if (*(enum sort_key *)sort != SORT_NAME) {
        order = order ?: largest_first(left->row.stats.total_ns, right->row.stats.total_ns);
        order = order ?: largest_first(left->row.all_calls, right->row.all_calls);
    }
    return order ?: compare_scopes(&left->row.scope, &right->row.scope);
}

void table_row_add(struct table_row *into, const struct table_row *from)
{
    stats_merge(&into->stats, &from->stats);
    add_to(&into->all_calls, from->all_calls);
    for (int i = 0; i < WAIT_CLASS_COUNT; i++)
        add_to(&into->class_ns[i], from->class_ns[i]);
    into->resolution_ns = MAX(into->resolution_ns, from->resolution_ns);
}

static bool has_field(const struct profile *profile, const struct query *query, enum field field)
{
    bool by_process = query->keys & (KEY_PROCESS | KEY_THREAD);
    switch (field) {
    case FIELD_HOST:
        return (query->keys & KEY_HOST) || (by_process && !*profile->host && profile->runs > 1);
    case FIELD_PID:
        return by_process;
    case FIELD_TID:
    case FIELD_THREAD:
        return query->keys & KEY_THREAD;
    case FIELD_PROCESS:
        return query->keys & (KEY_PROCESS | KEY_NAME);
    case FIELD_OPERATION:
        return query->keys & KEY_OPERATION;
    case FIELD_TARGET:
        return query->keys & KEY_TARGET;
    case FIELD_MOSTLY_ON:
    case FIELD_MOSTLY_IN:
        return query->mostly && query->kind == SPAN_SYSCALL &&
               (field == FIELD_MOSTLY_ON) ==
                   ((query->keys & KEY_OPERATION) || query->scope.operation);
    default:
        return true;
    }
}

static const struct column *column_for(enum span_kind kind, enum field field)
{
    if (field == FIELD_CALLS && COUNT_COLUMNS[kind].key)
        return &COUNT_COLUMNS[kind];
    if (field == FIELD_TARGET && TARGET_COLUMNS[kind].key)
        return &TARGET_COLUMNS[kind];
    return &COLUMNS[field];
}

static struct cell key_cell(const struct scope *scope, enum field field)
{
    const struct process_profile *process = scope->process;
    const char *texts[FIELD_CALLS] = {
        [FIELD_HOST] = process ? process->host : scope->host,
        [FIELD_THREAD] = scope->thread,
        [FIELD_PROCESS] = process ? process->title : scope->name,
        [FIELD_OPERATION] = scope->operation,
        [FIELD_TARGET] = scope->target,
    };
    pid_t id = field == FIELD_TID ? scope->tid : field == FIELD_PID && process ? process->pid : 0;
    return (struct cell){.number = id ?: UNMEASURED, .text = copy_text(texts[field])};
}

static void add_row(struct table *table, const struct profile *profile, const struct query *query,
                    const struct table_row *figures)
{
    struct table_row *row = table_add_row(table);
    struct cell *cell = row->cells;
    *row = *figures;
    row->cells = cell;
    bool labelled = false;
    for (enum field field = 0; field < FIELD_COUNT; field++) {
        if (!has_field(profile, query, field))
            continue;
        if (field >= FIELD_MOSTLY_ON) {
            cell->text = row->rest ? NULL : mostly_text(profile, row, query->classes);
        } else if (field >= FIELD_CALLS) {
            *cell = cell_for(row, field);
        } else if (!row->rest) {
            *cell = key_cell(&row->scope, field);
        } else if (!labelled && column_is_text(&COLUMNS[field])) {
            cell->text = format_text("(%s more)", format_count((int64_t)row->rest).text);
            labelled = true;
        }
        cell++;
    }
}

static bool is_mostly_unclear_futex(const struct table_row *row)
{
    return row->class_ns[WAIT_UNCLEAR] > row->stats.total_ns / 2 && is_futex(row->scope.operation);
}

/* A pool of threads can wait many times longer than the trace, and would bury the work. So unclear
 * futex waits are the last rows that are shown, unless there is next to nothing else. */
static void demote_unclear_futexes(struct gathering *gathering, int64_t duration_ns)
{
    enum { USUALLY_SHOWN = 10, NEXT_TO_NOTHING = 100 };
    struct group **groups = gathering->groups.items;
    size_t end = MIN(gathering->groups.count, gathering->query->top ?: USUALLY_SHOWN);
    int64_t certain_ns = 0;
    for (size_t i = 0; i < gathering->groups.count; i++)
        add_to(&certain_ns,
               is_mostly_unclear_futex(&groups[i]->row) ? 0 : groups[i]->row.stats.total_ns);
    for (size_t at = end; at-- > 0;) {
        struct group *group = groups[at];
        if (!is_mostly_unclear_futex(&group->row) ||
            certain_ns < MIN(group->row.stats.total_ns, duration_ns) / NEXT_TO_NOTHING)
            continue;
        memmove(groups + at, groups + at + 1, (--end - at) * sizeof(struct group *));
        groups[end] = group;
    }
}

static void gather_and_sort(struct gathering *gathering, const struct profile *profile)
{
    const struct query *query = gathering->query;
    gathering->index = allocated(hash_initialize(0, NULL, hash_group, same_group, NULL));
    visit_rows(profile, source_for(query), &query->scope, CLASSES_ALL, gather, gathering);
    hash_free(gathering->index);
    size_t kept = 0;
    ARRAY_FOREACH (entry, &gathering->groups) {
        struct group *group = *entry;
        if (!lists_the_idle(query))
            group->row.all_calls = group->row.stats.calls;
        group->sort_value = sort_value(&group->row, query->sort);
        if (lists_the_idle(query) || group->row.stats.calls || group->row.stats.partial)
            gathering->groups.items[kept++] = group;
        else
            free(group);
    }
    gathering->groups.count = kept;
    enum sort_key sort = query->sort;
    if (kept)
        qsort_r(gathering->groups.items, kept, sizeof(struct group *), compare_groups, &sort);
    if (sort == SORT_TIME && query->classes == CLASSES_RANKED && (query->keys & KEY_OPERATION))
        demote_unclear_futexes(gathering, profile->duration_ns);
}

struct table *table_of_stats(const struct profile *profile, const struct query *query)
{
    struct table *table = table_new(NULL, 0);
    for (enum field field = 0; field < FIELD_COUNT; field++) {
        if (has_field(profile, query, field))
            ARRAY_PUSH(&table->columns, column_for(query->kind, field));
    }
    struct gathering gathering = {.query = query};
    gather_and_sort(&gathering, profile);
    struct table_row rest = {.scope = query->scope};
    ARRAY_FOREACH (group, &gathering.groups) {
        if (query->top == 0 || table->rows.count < query->top) {
            add_row(table, profile, query, &(*group)->row);
        } else {
            table_row_add(&rest, &(*group)->row);
            rest.rest++;
            stats_clear(&(*group)->row.stats);
        }
        free(*group);
    }
    free(gathering.groups.items);
    if (rest.rest)
        add_row(table, profile, query, &rest);
    return table;
}
