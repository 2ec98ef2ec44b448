/* The columns and cells of table_of_stats. */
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

struct table *table_of_stats(const struct profile *profile, const struct query *query)
{
    struct table *table = table_new(NULL, 0);
    for (enum field field = 0; field < FIELD_COUNT; field++) {
        if (has_field(profile, query, field))
            ARRAY_PUSH(&table->columns, column_for(query->kind, field));
    }
    group_list groups = group_rows(profile, query);
    struct table_row rest = {.scope = query->scope};
    ARRAY_FOREACH (group, &groups) {
        if (query->top == 0 || table->rows.count < query->top) {
            add_row(table, profile, query, &(*group)->row);
        } else {
            table_row_add(&rest, &(*group)->row);
            rest.rest++;
            stats_clear(&(*group)->row.stats);
        }
        free(*group);
    }
    free(groups.items);
    if (rest.rest)
        add_row(table, profile, query, &rest);
    return table;
}
