/* A row for each process, and how its threads' time was used. */
#include "base/clock.h"
#include "report/views/rows.h"

#include <string.h>

enum { NAMES_SHOWN = 2 };

enum time_use {
    USE_USER,
    USE_KERNEL,
    USE_CPU_WAIT,
    USE_BLOCKED,
    USE_IDLE,
    USE_OTHER, /* asleep in calls that are unclear or were not traced */
    USE_TRACING,
    USE_COUNT
};

#define SHARE_COLUMNS                                                                        \
    COL_USER_SHARE, COL_KERNEL_SHARE, COL_CPU_WAIT_SHARE, COL_BLOCKED_SHARE, COL_IDLE_SHARE, \
        COL_OTHER_SHARE, COL_TRACING_SHARE

/* Where the time of some processes' threads went. */
struct time_uses {
    int64_t whole_ns;
    int64_t ns[USE_COUNT];
    bool measured[USE_COUNT];
};

/* Time asleep in traced calls, by class. False if none were traced. */
static bool time_asleep(const struct process_profile *process, int64_t asleep[WAIT_CLASS_COUNT])
{
    bool traced = false;
    ARRAY_FOREACH (entry, &process->rows) {
        const struct row *row = *entry;
        if (row->key.kind != ROW_SYSCALL)
            continue;
        traced = true;
        if (row->stats.cpu_calls || row->key.wait_class != WAIT_WORK)
            add_to(&asleep[row->key.wait_class], MAX(row->stats.total_ns - row->stats.cpu_ns, 0));
    }
    return traced;
}

/* The parts overlap: a ptrace stop also counts as kernel CPU and as waiting for a CPU. Any excess
 * over the whole is taken first from those two, up to the time of tracing, and then from sleep. */
static void remove_overlap(int64_t ns[USE_COUNT], int64_t whole_ns)
{
    static const enum time_use order[] = {USE_CPU_WAIT, USE_KERNEL, USE_IDLE, USE_OTHER,
                                          USE_BLOCKED};
    int64_t sum = 0;
    for (int use = 0; use < USE_COUNT; use++)
        add_to(&sum, MAX(ns[use], 0));
    ns[USE_OTHER] += MAX(whole_ns - sum, 0);
    int64_t excess = MAX(sum - whole_ns, 0), from_stops = MIN(excess, MAX(ns[USE_TRACING], 0));
    excess -= from_stops;
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        int64_t *left = order[i] <= USE_CPU_WAIT ? &from_stops : &excess;
        int64_t taken = MIN(*left, MAX(ns[order[i]], 0));
        ns[order[i]] -= taken;
        *left -= taken;
    }
}

static void add_time_uses(struct time_uses *uses, const struct process_profile *process)
{
    const struct usage *usage = &process->usage;
    if (usage->thread_time_ns <= 0)
        return;
    int64_t asleep[WAIT_CLASS_COUNT] = {0};
    bool traced = time_asleep(process, asleep);
    int64_t ns[USE_COUNT] = {
        [USE_USER] = usage->user_ns,
        [USE_KERNEL] = usage->kernel_ns,
        [USE_CPU_WAIT] = usage->cpu_wait_ns,
        [USE_BLOCKED] = traced ? capped_sum(asleep[WAIT_WORK], asleep[WAIT_BLOCKED]) : UNMEASURED,
        [USE_IDLE] = traced ? asleep[WAIT_IDLE] : UNMEASURED,
        [USE_OTHER] = asleep[WAIT_UNCLEAR],
        [USE_TRACING] = usage->tracing_ns,
    };
    remove_overlap(ns, usage->thread_time_ns);
    /* Sleep that no traced call explains may be in calls that were not selected. */
    for (int use = USE_BLOCKED; use <= USE_IDLE; use++) {
        if (ns[use] == 0 && ns[USE_OTHER] - asleep[WAIT_UNCLEAR] > usage->thread_time_ns / 4)
            ns[use] = UNMEASURED;
    }
    for (int use = 0; use < USE_COUNT; use++) {
        uses->measured[use] |= ns[use] >= 0;
        add_to(&uses->ns[use], MAX(ns[use], 0));
        add_to(&uses->whole_ns, MAX(ns[use], 0));
    }
}

static void fill_shares(struct table_row *row, const struct time_uses *uses)
{
    for (int use = 0; use < USE_COUNT; use++) {
        enum column_id id = COL_USER_SHARE + use;
        int64_t share = uses->measured[use] ? share_of(uses->ns[use], uses->whole_ns) : UNMEASURED;
        if (COLUMNS[id].hides_zero && share < WHOLE_SHARE / 50)
            share = MIN(share, 0);
        /* CPU time is counted in ticks, so 0 ticks is shown as <1%. */
        row_cell(row, id)->number = use <= USE_KERNEL && share == 0 ? 1 : share;
    }
}

struct table *table_of_time(const struct profile *profile, const struct scope *scope)
{
    static const char *const titles[USE_COUNT] = {
        "user CPU", "kernel CPU", "waiting for a CPU", "blocked", "idle", "other sleep", "tracing"};
    struct time_uses uses = {0};
    ARRAY_FOREACH (process, &profile->processes) {
        if (scope_has_process(scope, *process))
            add_time_uses(&uses, *process);
    }
    struct table *table = table_new(COLUMN_LIST(SHARE_COLUMNS));
    for (int use = 0; use < USE_COUNT; use++)
        table->columns.items[use].title = titles[use];
    if (uses.whole_ns > 0)
        fill_shares(table_add_row(table, NULL), &uses);
    return table;
}

struct process_row {
    struct table_row row;
    struct time_uses uses;
    int64_t members;
};

typedef ARRAY_OF(struct process_row) process_row_list;

/* A child that only renamed itself has its parent's title. */
static char *title_of(const struct process_profile *process)
{
    if (process->members != 1)
        return format_text("%s %s", format_count(process->members).text, process->title);
    if (strstr(process->title, process->name))
        return copy_text(process->title);
    return format_text("%s (%s)", process->name, process->title);
}

static void add_row(struct table *table, const struct profile *profile, struct process_row *summed,
                    enum class_filter classes)
{
    struct table_row *row = table_add_row(table, &summed->row);
    const struct process_profile *process = row->scope.process;
    if (process && !*profile->host)
        row_cell(row, COL_HOST)->text = copy_text(process->host);
    if (process && process->pid)
        row_cell(row, COL_PID)->number = process->pid;
    for (const enum column_id *id = COLUMN_LIST(COL_CALLS, COL_TOTAL, COL_P99);
         *id && profile_has(profile, ROW_SYSCALL); id++)
        *row_cell(row, *id) = figure_cell(row, *id);
    fill_shares(row, &summed->uses);
    if (process) {
        row_cell(row, COL_MOSTLY_IN)->text = mostly_text(profile, row, classes);
        row_cell(row, COL_PROCESS)->text = title_of(process);
    } else {
        row_cell(row, COL_PROCESS)->text =
            format_text("(%s more%s%s)", format_count(summed->members).text,
                        row->scope.name ? " " : "", row->scope.name ? row->scope.name : "");
    }
}

static void add_to_row(struct process_row *into, struct process_row *from)
{
    table_row_add(&into->row, &from->row);
    stats_clear(&from->row.stats);
    add_to(&into->members, from->members);
    into->row.rest += MAX(from->row.rest, 1);
    add_to(&into->uses.whole_ns, from->uses.whole_ns);
    for (int use = 0; use < USE_COUNT; use++) {
        into->uses.measured[use] |= from->uses.measured[use];
        add_to(&into->uses.ns[use], from->uses.ns[use]);
    }
}

/* By time in calls, except that a process that mostly computes should not come last. */
static int64_t rank_weight(const struct process_row *summed)
{
    return MAX(summed->row.stats.total_ns, summed->uses.ns[USE_USER] / 2 - 50 * NS_PER_MS);
}

static int busiest_first(const void *left_entry, const void *right_entry)
{
    const struct process_row *left = left_entry, *right = right_entry;
    const struct scope *left_scope = &left->row.scope, *right_scope = &right->row.scope;
    int order = largest_first(rank_weight(left), rank_weight(right));
    order = order ?: largest_first(left->row.all_calls, right->row.all_calls);
    order = order ?: compare_text(left_scope->name, right_scope->name);
    return order || !left_scope->process || !right_scope->process
               ? order
               : left_scope->process->pid - right_scope->process->pid;
}

static struct process_row row_for(const struct process_profile *process)
{
    struct process_row summed = {.row.scope.process = process, .members = process->members};
    add_time_uses(&summed.uses, process);
    return summed;
}

/* In the order asked for, and last those that made no calls. */
static process_row_list rows_for(const struct profile *profile, const struct query *query)
{
    process_row_list rows = {0};
    AUTO_TABLE struct table *callers = table_of_stats(profile, query);
    ARRAY_FOREACH (row, &callers->rows) {
        struct process_row summed = row_for(row->scope.process);
        table_row_add(&summed.row, row);
        ARRAY_PUSH(&rows, summed);
    }
    ARRAY_FOREACH (process, &profile->processes) {
        if (!time_asleep(*process, (int64_t[WAIT_CLASS_COUNT]){0}))
            ARRAY_PUSH(&rows, row_for(*process));
    }
    if (rows.count && query->sort == SORT_TIME)
        qsort(rows.items, rows.count, sizeof *rows.items, busiest_first);
    return rows;
}

static int by_name(const void *left, const void *right)
{
    return strcmp(((const struct process_row *)left)->row.scope.process->name,
                  ((const struct process_row *)right)->row.scope.process->name);
}

/* A process whose name is unique keeps its own row. */
static process_row_list sum_by_name(struct process_row *rows, size_t count)
{
    process_row_list sums = {0};
    qsort(rows, count, sizeof *rows, by_name);
    for (size_t start = 0, end; start < count; start = end) {
        const struct process_profile *first = rows[start].row.scope.process;
        struct process_row sum = {.row.scope.name = first->name};
        for (end = start; end < count && by_name(&rows[start], &rows[end]) == 0; end++)
            add_to_row(&sum, &rows[end]);
        sum.row.scope.process = end == start + 1 ? first : NULL;
        ARRAY_PUSH(&sums, sum);
    }
    ARRAY_SORT(&sums, busiest_first);
    return sums;
}

struct table *table_of_processes(const struct profile *profile,
                                 const struct report_options *options, size_t top)
{
    struct query query = {
        .keys = KEY_PROCESS, .classes = ranked_classes(options), .sort = options->sort};
    struct table *table = table_new(COLUMN_LIST(COL_HOST, COL_PID, COL_CALLS, COL_TOTAL, COL_P99,
                                                COL_MOSTLY_IN, SHARE_COLUMNS, COL_PROCESS));
    table_column(table, COL_P99)->detail = true;
    process_row_list rows = rows_for(profile, &query);
    size_t shown = top && top + !options->top < rows.count ? top : rows.count;
    for (size_t i = 0; i < shown; i++)
        add_row(table, profile, &rows.items[i], query.classes);
    process_row_list sums = shown < rows.count ? sum_by_name(rows.items + shown, rows.count - shown)
                                               : (process_row_list){0};
    struct process_row others = {0};
    for (size_t i = 0; i < sums.count; i++) {
        if (i < NAMES_SHOWN || sums.count == NAMES_SHOWN + 1)
            add_row(table, profile, &sums.items[i], query.classes);
        else
            add_to_row(&others, &sums.items[i]);
    }
    if (others.members)
        add_row(table, profile, &others, query.classes);
    free(sums.items);
    free(rows.items);
    return table;
}
