/* The columns and cells of table_of_stats. */
#include "report/views/rows.h"

static int64_t figure(const struct table_row *row, enum column_id id)
{
    static const double fractions[] = {0, 0.5, 0.9, 0.99, 1};
    const struct stats *stats = &row->stats;
    switch (id) {
    case COL_CALLS:
        return row->all_calls;
    case COL_PARTIAL:
        return stats->partial;
    case COL_ERRORS:
        return stats_errors(stats) - stats_retries(stats);
    case COL_RETRIES:
        return stats_retries(stats);
    case COL_TOTAL:
        return stats_total_ns(stats);
    case COL_IDLE:
        return row->class_ns[WAIT_IDLE];
    case COL_CPU:
        return stats_cpu_ns(stats);
    case COL_MEAN:
        return stats_mean_ns(stats);
    case COL_BYTES_PER_CALL:
        return stats->calls ? stats->bytes / stats->calls : 0;
    case COL_BYTES:
        return stats->bytes;
    default:
        return histogram_percentile(&stats->histogram, fractions[id - COL_MIN]);
    }
}

struct cell figure_cell(const struct table_row *row, enum column_id id)
{
    bool is_per_call = id >= COL_MEAN && id <= COL_MAX;
    return (struct cell){
        .number = figure(row, id),
        .resolution_ns = is_per_call ? row->resolution_ns : 0,
        .estimated = row->stats.estimated && !is_per_call && id != COL_BYTES_PER_CALL,
        .unclear = id == COL_TOTAL && row->class_ns[WAIT_UNCLEAR] > row->stats.total_ns / 4 &&
                   row->stats.total_ns >= row->class_ns[WAIT_UNCLEAR],
    };
}

static bool has_column(const struct profile *profile, const struct query *query, enum column_id id)
{
    bool by_process = query->keys & (KEY_PROCESS | KEY_THREAD);
    switch (id) {
    case COL_HOST:
        return (query->keys & KEY_HOST) || (by_process && !*profile->host && profile->runs > 1);
    case COL_PID:
        return by_process;
    case COL_TID:
    case COL_THREAD:
        return query->keys & KEY_THREAD;
    case COL_PROCESS:
        return query->keys & (KEY_PROCESS | KEY_NAME);
    case COL_SYSCALL:
        return query->keys & KEY_OPERATION;
    case COL_TARGET:
        return query->keys & KEY_TARGET;
    case COL_MOSTLY_ON:
    case COL_MOSTLY_IN:
        return query->mostly && query->kind == SPAN_SYSCALL &&
               (id == COL_MOSTLY_ON) == ((query->keys & KEY_OPERATION) || query->scope.operation);
    default:
        return true;
    }
}

static void retitle_for_kind(struct table *table, enum span_kind kind)
{
    static const struct {
        const char *calls, *target;
    } titles[SPAN_KIND_COUNT] = {
        [SPAN_REPLY] = {"REPLIES", "REPLY TIME OF"},
        [SPAN_FAULT] = {"FAULTS", "MAJOR FAULTS IN"},
        [SPAN_WAKEUP] = {"WAKE-UPS", NULL},
    };
    ARRAY_FOREACH (column, &table->columns) {
        if (column->id == COL_CALLS && titles[kind].calls)
            column->title = titles[kind].calls;
        if (column->id == COL_TARGET && titles[kind].target)
            column->title = titles[kind].target;
    }
}

static struct cell key_cell(const struct scope *scope, enum column_id id)
{
    const struct process_profile *process = scope->process;
    const char *texts[COL_CALLS] = {
        [COL_HOST] = process ? process->host : scope->host,
        [COL_THREAD] = scope->thread,
        [COL_PROCESS] = process ? process->title : scope->name,
        [COL_SYSCALL] = scope->operation,
        [COL_TARGET] = scope->target,
    };
    pid_t number = id == COL_TID ? scope->tid : id == COL_PID && process ? process->pid : 0;
    return (struct cell){.number = number ?: UNMEASURED, .text = copy_text(texts[id])};
}

static void add_row(struct table *table, const struct profile *profile, const struct query *query,
                    const struct table_row *figures)
{
    struct table_row *row = table_add_row(table, figures);
    bool labelled = false;
    ARRAY_FOREACH (column, &table->columns) {
        enum column_id id = column->id;
        struct cell *cell = row_cell(row, id);
        if (id >= COL_MOSTLY_ON) {
            cell->text = row->rest ? NULL : mostly_text(profile, row, query->classes);
        } else if (id >= COL_CALLS) {
            *cell = figure_cell(row, id);
        } else if (!row->rest) {
            *cell = key_cell(&row->scope, id);
        } else if (!labelled && column_is_text(column)) {
            cell->text = format_text("(%s more)", format_count((int64_t)row->rest).text);
            labelled = true;
        }
    }
}

struct table *table_of_stats(const struct profile *profile, const struct query *query)
{
    struct table *table = NEW(struct table);
    for (enum column_id id = COL_HOST; id <= COL_MOSTLY_IN; id++) {
        if (has_column(profile, query, id))
            ARRAY_PUSH(&table->columns, COLUMNS[id]);
    }
    retitle_for_kind(table, query->kind);
    group_list groups = group_rows(profile, query);
    struct table_row rest = {.scope = query->scope};
    ARRAY_FOREACH (group, &groups) {
        if (query->top == 0 || table->rows.count < query->top) {
            add_row(table, profile, query, *group);
        } else {
            table_row_add(&rest, *group);
            rest.rest++;
            stats_clear(&(*group)->stats);
        }
        free(*group);
    }
    free(groups.items);
    if (rest.rest)
        add_row(table, profile, query, &rest);
    return table;
}
