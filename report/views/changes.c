/* Compares a run with its baseline. */
#include "report/views/rows.h"

#include <math.h>
#include <string.h>

/* Two runs of the same work differ by about this much, however many calls they make. */
static const double RUN_TO_RUN_NOISE = 0.15;
static const double STANDARD_ERRORS = 3;
enum { FEW_CALLS = 5 };

static const struct {
    enum column_id baseline, now;
} COMPARED[] = {
    {COL_OLD_CALLS, COL_CALLS}, {COL_OLD_BYTES_PER_CALL, COL_BYTES_PER_CALL},
    {COL_OLD_TOTAL, COL_TOTAL}, {COL_OLD_P50, COL_P50},
    {COL_OLD_P99, COL_P99},
};

static const struct table_row ABSENT;

struct pair {
    const char *name;
    const struct table_row *before, *after;
    bool is_idle; /* so it is sorted last */
};

typedef ARRAY_OF(struct pair) pair_list;

static int64_t size_of_change(const struct pair *pair)
{
    return llabs(pair->after->stats.total_ns - pair->before->stats.total_ns);
}

static int largest_change_first(const void *left_entry, const void *right_entry)
{
    const struct pair *left = left_entry, *right = right_entry;
    int order = left->is_idle - right->is_idle;
    order = order ?: largest_first(size_of_change(left), size_of_change(right));
    order = order ?: largest_first(left->after->stats.total_ns, right->after->stats.total_ns);
    return order ?: strcmp(left->name, right->name);
}

/* The variance of the total, if calls are independent. A floor is added when there are too few
 * calls to estimate it. */
static double variance(const struct stats *stats)
{
    double mean = (double)stats_mean_ns(stats), sum = 0;
    if (stats->histogram.count < FEW_CALLS)
        sum = pow(RUN_TO_RUN_NOISE * (double)stats->total_ns, 2);
    for (size_t i = 0; i < stats->histogram.used; i++) {
        struct bucket bucket = histogram_bucket(&stats->histogram, i);
        sum += pow((double)bucket.low_ns - mean, 2) * (double)bucket.count;
    }
    return sum;
}

static bool within_noise(int64_t before, int64_t after)
{
    return (double)llabs(after - before) <= RUN_TO_RUN_NOISE * (double)MIN(before, after);
}

static char *ratio_text(int64_t before, int64_t after)
{
    if (before <= 0 || after < 0)
        return copy_text("-");
    double ratio = (double)after / (double)before;
    if (ratio >= 3)
        return format_text("x%.*f", ratio < 10, ratio);
    return format_text("%+.0f%%", MAX(100 * (ratio - 1), after ? -99 : -100));
}

static char *change_text(const struct pair *pair)
{
    const struct stats *before = &pair->before->stats, *after = &pair->after->stats;
    if (pair->before == &ABSENT || pair->after == &ABSENT)
        return copy_text(pair->before == &ABSENT ? "new" : "gone");
    double change = (double)size_of_change(pair);
    double resolution = (double)MAX(pair->before->resolution_ns, pair->after->resolution_ns);
    bool similar_counts = within_noise(before->calls, after->calls);
    if (within_noise(before->total_ns, after->total_ns) ||
        (similar_counts && change < STANDARD_ERRORS * sqrt(variance(before) + variance(after))))
        return copy_text("noise");
    if (similar_counts && change < resolution * (double)after->calls)
        return copy_text("<clock");
    return ratio_text(stats_total_ns(before), stats_total_ns(after));
}

static struct table_row *add_pair(struct table *table, const struct pair *pair)
{
    struct table_row *row = table_add_row(table, NULL);
    row_cell(row, COL_SYSCALL)->text = copy_text(pair->name);
    row_cell(row, COL_CHANGE)->text = change_text(pair);
    if (pair->is_idle)
        append_item(&row_cell(row, COL_CHANGE)->text, " ", "idle");
    for (size_t i = 0; i < COUNT_OF(COMPARED); i++) {
        *row_cell(row, COMPARED[i].baseline) = figure_cell(pair->before, COMPARED[i].now);
        *row_cell(row, COMPARED[i].now) = figure_cell(pair->after, COMPARED[i].now);
    }
    return row;
}

static bool is_mostly_idle(const struct table_row *row)
{
    return row->class_ns[WAIT_IDLE] >= row->stats.total_ns / 2 &&
           (row == &ABSENT || row->class_ns[WAIT_IDLE] > 0);
}

/* Both tables are sorted by name. */
static pair_list pair_up(const struct table *before, const struct table *after, bool rank_idle)
{
    pair_list pairs = {0};
    for (size_t i = 0, j = 0; i < before->rows.count || j < after->rows.count;) {
        int order = i == before->rows.count  ? 1
                    : j == after->rows.count ? -1
                                             : strcmp(before->rows.items[i].scope.operation,
                                                      after->rows.items[j].scope.operation);
        struct pair pair = {.before = order <= 0 ? &before->rows.items[i++] : &ABSENT,
                            .after = order >= 0 ? &after->rows.items[j++] : &ABSENT};
        pair.name = (order <= 0 ? pair.before : pair.after)->scope.operation;
        pair.is_idle = !rank_idle && is_mostly_idle(pair.before) && is_mostly_idle(pair.after);
        ARRAY_PUSH(&pairs, pair);
    }
    ARRAY_SORT(&pairs, largest_change_first);
    return pairs;
}

struct table *table_of_changes(const struct profile *profile, const struct report_options *options,
                               size_t top)
{
    struct query query = {.keys = KEY_OPERATION, .sort = SORT_NAME};
    AUTO_TABLE struct table *before = table_of_stats(options->baseline, &query);
    AUTO_TABLE struct table *after = table_of_stats(profile, &query);
    pair_list pairs = pair_up(before, after, options->rank_idle);
    struct table *table = table_new(COLUMN_LIST(COL_SYSCALL, COL_CHANGE));
    for (size_t i = 0; i < COUNT_OF(COMPARED); i++) {
        ARRAY_PUSH(&table->columns, COLUMNS[COMPARED[i].baseline]);
        ARRAY_PUSH(&table->columns, COLUMNS[COMPARED[i].now]);
        table_column(table, COMPARED[i].now)->title = "NOW";
    }
    struct table_row rest_before = {0}, rest_after = {0};
    size_t cut = 0;
    ARRAY_FOREACH (pair, &pairs) {
        if (top == 0 || table->rows.count < top) {
            add_pair(table, pair);
            continue;
        }
        table_row_add(&rest_before, pair->before);
        table_row_add(&rest_after, pair->after);
        cut++;
    }
    if (cut) {
        AUTO_FREE char *name = format_text("(%zu more)", cut);
        /* Bytes per call are meaningless across different syscalls. */
        rest_before.stats.bytes = rest_after.stats.bytes = 0;
        add_pair(table, &(struct pair){name, &rest_before, &rest_after, false})->rest = cut;
    }
    stats_clear(&rest_before.stats);
    stats_clear(&rest_after.stats);
    free(pairs.items);
    return table;
}

/* A change smaller than RESOLUTION counts as noise. */
static void add_run_figure(struct table *table, const char *name, int64_t before, int64_t after,
                           struct short_text (*format)(int64_t), int64_t resolution)
{
    const double noise = 0.05;
    struct table_row *row = table_add_row(table, NULL);
    bool same = before >= 0 && after >= 0 &&
                (double)llabs(after - before) <= MAX(noise * (double)before, (double)resolution);
    row_cell(row, COL_FIGURE)->text = copy_text(name);
    row_cell(row, COL_CHANGE)->text = same ? copy_text("noise") : ratio_text(before, after);
    row_cell(row, COL_OLD_VALUE)->text = copy_text(format(before).text);
    row_cell(row, COL_VALUE)->text = copy_text(format(after).text);
}

static int64_t cpu_time(const struct usage *usage)
{
    return usage->user_ns < 0 ? UNMEASURED : capped_sum(usage->user_ns, MAX(usage->kernel_ns, 0));
}

struct table *table_of_run_changes(const struct profile *profile, const struct profile *baseline)
{
    enum {
        WALL_RESOLUTION_NS = 2000000,
        CPU_RESOLUTION_NS = 10000000,
        MEMORY_RESOLUTION = 256 << 10
    };
    struct table *table = table_new(COLUMN_LIST(COL_FIGURE, COL_CHANGE, COL_OLD_VALUE, COL_VALUE));
    struct usage before = profile_usage(baseline), after = profile_usage(profile);
    add_run_figure(table, "wall time", baseline->duration_ns, profile->duration_ns, format_duration,
                   WALL_RESOLUTION_NS);
    add_run_figure(table, "CPU time", cpu_time(&before), cpu_time(&after), format_duration,
                   CPU_RESOLUTION_NS);
    add_run_figure(table, "peak memory", before.peak_rss_bytes, after.peak_rss_bytes, format_bytes,
                   MEMORY_RESOLUTION);
    return table;
}
