/* A line for each process, and the account of its time. */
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
struct account {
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

/* The parts overlap: a stop uses kernel CPU and waits for a CPU, and so may a call that slept. What
 * they exceed the whole by comes first out of those two, as far as tracing explains it. */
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

static void account_add(struct account *account, const struct process_profile *process)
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
        account->measured[use] |= ns[use] >= 0;
        add_to(&account->ns[use], MAX(ns[use], 0));
        add_to(&account->whole_ns, MAX(ns[use], 0));
    }
}

static void fill_shares(struct table_row *row, const struct account *account)
{
    for (int use = 0; use < USE_COUNT; use++) {
        enum column_id id = COL_USER_SHARE + use;
        int64_t share =
            account->measured[use] ? share_of(account->ns[use], account->whole_ns) : UNMEASURED;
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
    struct account account = {0};
    ARRAY_FOREACH (process, &profile->processes) {
        if (scope_has_process(scope, *process))
            account_add(&account, *process);
    }
    struct table *table = table_new(COLUMN_LIST(SHARE_COLUMNS));
    for (int use = 0; use < USE_COUNT; use++)
        table->columns.items[use].title = titles[use];
    if (account.whole_ns > 0)
        fill_shares(table_add_row(table, NULL), &account);
    return table;
}

struct line {
    struct table_row row;
    struct account account;
    int64_t members;
};

typedef ARRAY_OF(struct line) line_list;

/* A child that only renamed itself has its parent's title. */
static char *title_of(const struct process_profile *process)
{
    if (process->members != 1)
        return format_text("%s %s", format_count(process->members).text, process->title);
    if (strstr(process->title, process->name))
        return copy_text(process->title);
    return format_text("%s (%s)", process->name, process->title);
}

static void add_line(struct table *table, const struct profile *profile, struct line *line,
                     enum class_filter classes)
{
    struct table_row *row = table_add_row(table, &line->row);
    const struct process_profile *process = row->scope.process;
    if (process && !*profile->host)
        row_cell(row, COL_HOST)->text = copy_text(process->host);
    if (process && process->pid)
        row_cell(row, COL_PID)->number = process->pid;
    for (const enum column_id *id = COLUMN_LIST(COL_CALLS, COL_TOTAL, COL_P99);
         *id && profile_has(profile, ROW_SYSCALL); id++)
        *row_cell(row, *id) = figure_cell(row, *id);
    fill_shares(row, &line->account);
    if (process) {
        row_cell(row, COL_MOSTLY_IN)->text = mostly_text(profile, row, classes);
        row_cell(row, COL_PROCESS)->text = title_of(process);
    } else {
        row_cell(row, COL_PROCESS)->text =
            format_text("(%s more%s%s)", format_count(line->members).text,
                        row->scope.name ? " " : "", row->scope.name ? row->scope.name : "");
    }
}

static void add_to_line(struct line *into, struct line *from)
{
    table_row_add(&into->row, &from->row);
    stats_clear(&from->row.stats);
    add_to(&into->members, from->members);
    into->row.rest += MAX(from->row.rest, 1);
    add_to(&into->account.whole_ns, from->account.whole_ns);
    for (int use = 0; use < USE_COUNT; use++) {
        into->account.measured[use] |= from->account.measured[use];
        add_to(&into->account.ns[use], from->account.ns[use]);
    }
}

/* By time in calls, except that a process that mostly computes should not come last. */
static int64_t busyness(const struct line *line)
{
    return MAX(line->row.stats.total_ns, line->account.ns[USE_USER] / 2 - 50 * NS_PER_MS);
}

static int busiest_first(const void *left_entry, const void *right_entry)
{
    const struct line *left = left_entry, *right = right_entry;
    const struct scope *ours = &left->row.scope, *theirs = &right->row.scope;
    int order = largest_first(busyness(left), busyness(right));
    order = order ?: largest_first(left->row.all_calls, right->row.all_calls);
    order = order ?: compare_text(ours->name, theirs->name);
    return order || !ours->process || !theirs->process ? order
                                                       : ours->process->pid - theirs->process->pid;
}

static struct line line_for(const struct process_profile *process)
{
    struct line line = {.row.scope.process = process, .members = process->members};
    account_add(&line.account, process);
    return line;
}

/* In the order asked for, and last those that made no calls. */
static line_list lines_for(const struct profile *profile, const struct query *query)
{
    line_list lines = {0};
    AUTO_TABLE struct table *callers = table_of_stats(profile, query);
    ARRAY_FOREACH (row, &callers->rows) {
        struct line line = line_for(row->scope.process);
        table_row_add(&line.row, row);
        ARRAY_PUSH(&lines, line);
    }
    ARRAY_FOREACH (process, &profile->processes) {
        if (!time_asleep(*process, (int64_t[WAIT_CLASS_COUNT]){0}))
            ARRAY_PUSH(&lines, line_for(*process));
    }
    if (lines.count && query->sort == SORT_TIME)
        qsort(lines.items, lines.count, sizeof *lines.items, busiest_first);
    return lines;
}

static int by_name(const void *left, const void *right)
{
    return strcmp(((const struct line *)left)->row.scope.process->name,
                  ((const struct line *)right)->row.scope.process->name);
}

/* A process that is alone with its name keeps its own line. */
static line_list sum_by_name(struct line *lines, size_t count)
{
    line_list sums = {0};
    qsort(lines, count, sizeof *lines, by_name);
    for (size_t start = 0, end; start < count; start = end) {
        const struct process_profile *first = lines[start].row.scope.process;
        struct line sum = {.row.scope.name = first->name};
        for (end = start; end < count && by_name(&lines[start], &lines[end]) == 0; end++)
            add_to_line(&sum, &lines[end]);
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
    line_list lines = lines_for(profile, &query);
    size_t shown = top && top + !options->top < lines.count ? top : lines.count;
    for (size_t i = 0; i < shown; i++)
        add_line(table, profile, &lines.items[i], query.classes);
    line_list sums = shown < lines.count ? sum_by_name(lines.items + shown, lines.count - shown)
                                         : (line_list){0};
    struct line others = {0};
    for (size_t i = 0; i < sums.count; i++) {
        if (i < NAMES_SHOWN || sums.count == NAMES_SHOWN + 1)
            add_line(table, profile, &sums.items[i], query.classes);
        else
            add_to_line(&others, &sums.items[i]);
    }
    if (others.members)
        add_line(table, profile, &others, query.classes);
    free(sums.items);
    free(lines.items);
    return table;
}
