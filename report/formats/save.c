/* Writes a saved run. */
#include "report/formats/formats.h"
#include "report/formats/json.h"
#include "report/views/views.h"

#include <string.h>

/* The rows that differ only in class, which are saved as one. */
struct row_group {
    const struct row **rows;
    size_t count;
};

static int compare_ignoring_class(const struct row_key *left, const struct row_key *right)
{
    int order = (int)left->kind - (int)right->kind ?: left->tid - right->tid;
    return order ?: strcmp(left->operation, right->operation) ?: strcmp(left->label, right->label);
}

static int compare_rows(const void *left_entry, const void *right_entry)
{
    const struct row_key *left = &(*(const struct row *const *)left_entry)->key;
    const struct row_key *right = &(*(const struct row *const *)right_entry)->key;
    return compare_ignoring_class(left, right) ?: (int)left->wait_class - (int)right->wait_class;
}

/* How many empty buckets lie between two bounds, counting no further than one past LIMIT. */
static int buckets_between(int64_t low_ns, int64_t high_ns, int limit)
{
    int count = 0;
    for (; low_ns < high_ns && count <= limit; count++)
        low_ns = histogram_ceiling(low_ns);
    return count;
}

/* Adjacent buckets share a list, since histograms are most of a saved run. */
static void put_histogram(struct json_writer *json, const struct histogram *histogram)
{
    enum { MOST_ZEROS = 3 };
    json_open(json, "histogram", '[');
    for (size_t i = 0; i < histogram->used;) {
        struct bucket bucket = histogram_bucket(histogram, i);
        json_open(json, NULL, '[');
        json_put_integer(json, NULL, bucket.low_ns);
        for (int zeros = 0; zeros <= MOST_ZEROS;) {
            while (zeros-- > 0)
                json_put_integer(json, NULL, 0);
            json_put_integer(json, NULL, bucket.count);
            if (++i == histogram->used)
                break;
            int64_t end_ns = bucket.high_ns;
            bucket = histogram_bucket(histogram, i);
            zeros = buckets_between(end_ns, bucket.low_ns, MOST_ZEROS);
        }
        json_close(json, ']');
    }
    json_close(json, ']');
}

static void put_counts(struct json_writer *json, const struct stats *stats)
{
    json_put_figure(json, "calls", stats->calls);
    json_put_figure(json, "partial", stats->partial);
    if (stats->estimated)
        json_put_figure(json, "estimated_calls", stats->estimated);
    json_put_figure(json, "total_ns", stats_total_ns(stats));
}

static void put_stats(struct json_writer *json, const struct stats *stats, int64_t idle_ns)
{
    const struct histogram *histogram = &stats->histogram;
    put_counts(json, stats);
    json_put_figure(json, "idle_ns", stats_total_ns(stats) < 0 ? UNMEASURED : idle_ns);
    json_put_figure(json, "cpu_ns", stats->cpu_calls ? stats->cpu_ns : UNMEASURED);
    if (stats->cpu_calls && stats->cpu_calls != capped_sum(stats->calls, stats->partial))
        json_put_figure(json, "cpu_calls", stats->cpu_calls);
    if (histogram->count != stats->calls)
        json_put_figure(json, "untimed_calls", stats->calls - histogram->count);
    json_put_figure(json, "errors", stats_errors(stats));
    json_open(json, "errnos", '{');
    for (size_t i = 0; i < stats->error_kinds; i++)
        json_put_figure(json, error_label(stats->errors[i].error).text, stats->errors[i].count);
    json_close(json, '}');
    json_put_figure(json, "bytes", stats->bytes);
    json_put_figure(json, "min_ns", histogram_percentile(histogram, 0));
    json_put_figure(json, "p50_ns", histogram_percentile(histogram, 0.5));
    json_put_figure(json, "p90_ns", histogram_percentile(histogram, 0.9));
    json_put_figure(json, "p99_ns", histogram_percentile(histogram, 0.99));
    json_put_figure(json, "max_ns", histogram_percentile(histogram, 1));
    put_histogram(json, histogram);
}

static int64_t idle_time(const struct row *row)
{
    return row->key.wait_class == WAIT_IDLE ? row->stats.total_ns : 0;
}

static void put_classes(struct json_writer *json, struct row_group group)
{
    struct stats sum = {0};
    int64_t idle_ns = 0;
    for (size_t i = 0; i < group.count; i++) {
        stats_merge(&sum, &group.rows[i]->stats);
        idle_ns += idle_time(group.rows[i]);
    }
    put_stats(json, &sum, idle_ns);
    stats_clear(&sum);
    if (group.count == 1)
        return;
    json_open(json, "classes", '{');
    for (size_t i = 0; i < group.count; i++) {
        json_open(json, WAIT_CLASS_NAMES[group.rows[i]->key.wait_class], '{');
        put_stats(json, &group.rows[i]->stats, idle_time(group.rows[i]));
        json_close(json, '}');
    }
    json_close(json, '}');
}

static void put_frames(struct json_writer *json, const char *stack)
{
    AUTO_FREE char *copy = copy_text(stack);
    json_open(json, "frames", '[');
    for (char *rest = copy; rest && *rest;) {
        json_open(json, NULL, '[');
        json_put_text(json, NULL, strsep(&rest, "\t"));
        json_put_text(json, NULL, strsep(&rest, "\n"));
        json_close(json, ']');
    }
    json_close(json, ']');
}

static void put_thread(struct json_writer *json, const struct process_profile *process,
                       const struct row *row)
{
    json_put_figure(json, "tid", row->key.tid);
    json_put_text(json, "thread", row_thread_name(process, row));
}

static void put_row(struct json_writer *json, const struct process_profile *process,
                    struct row_group group)
{
    const struct row *first = group.rows[0];
    const struct row_list *list = &ROW_LISTS[first->key.kind];
    json_break(json);
    json_open(json, NULL, '{');
    if (list->operation_key)
        json_put_text(json, list->operation_key, first->key.operation);
    if (list->target_key)
        json_put_text(json, list->target_key, first->key.label);
    if (list->by_thread)
        put_thread(json, process, first);
    if (group.count == 1)
        json_put_text(json, "class", WAIT_CLASS_NAMES[first->key.wait_class]);
    if (list->by_stack) {
        put_counts(json, &first->stats);
        put_frames(json, first->key.label);
    } else {
        put_classes(json, group);
    }
    json_close(json, '}');
}

static void put_row_list(struct json_writer *json, const struct process_profile *process,
                         enum row_kind kind, struct row_group all)
{
    /* One thread's rows would repeat the process's. */
    if (kind == ROW_THREAD && all.count > 0 && all.rows[0]->key.tid != 0 &&
        all.rows[0]->key.tid == all.rows[all.count - 1]->key.tid) {
        json_open(json, "only_thread", '{');
        put_thread(json, process, all.rows[0]);
        json_close(json, '}');
        all.count = 0;
    }
    json_open(json, ROW_LISTS[kind].key, '[');
    for (size_t start = 0, end; start < all.count; start = end) {
        end = start + 1;
        while (!ROW_LISTS[kind].by_stack && end < all.count &&
               compare_ignoring_class(&all.rows[start]->key, &all.rows[end]->key) == 0)
            end++;
        put_row(json, process, (struct row_group){all.rows + start, end - start});
    }
    json_close(json, ']');
}

static void put_rows(struct json_writer *json, const struct process_profile *process)
{
    size_t count = process->rows.count, end = 0;
    AUTO_FREE const struct row **rows = allocated(calloc(count + 1, sizeof(struct row *)));
    for (size_t i = 0; i < count; i++)
        rows[i] = process->rows.items[i];
    qsort(rows, count, sizeof(struct row *), compare_rows);
    for (enum row_kind kind = 0; kind < ROW_KIND_COUNT; kind++) {
        size_t start = end;
        while (end < count && rows[end]->key.kind == kind)
            end++;
        json_break(json);
        put_row_list(json, process, kind, (struct row_group){rows + start, end - start});
    }
}

static void put_in_flight(struct json_writer *json, const struct process_profile *process)
{
    json_break(json);
    json_open(json, "in_flight", '[');
    ARRAY_FOREACH (call, &process->in_flight) {
        json_break(json);
        json_open(json, NULL, '{');
        json_put_figure(json, "tid", call->tid);
        json_put_text(json, "thread", call->thread);
        json_put_text(json, "name", call->operation);
        json_put_text(json, "target", call->target);
        json_put_text(json, "arguments", call->arguments);
        json_put_text(json, "holder", call->holder);
        json_put_text(json, "class", WAIT_CLASS_NAMES[call->wait_class]);
        json_put_figure(json, "elapsed_ns", call->elapsed_ns);
        json_put_figure(json, "slept_before_ns", call->slept_before_ns);
        if (call->stack)
            put_frames(json, call->stack);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_other_host(struct json_writer *json, const struct profile *profile,
                           const char *host)
{
    if (strcmp(host, profile->host) != 0)
        json_put_text(json, "host", host);
}

static void put_process(struct json_writer *json, const struct profile *profile,
                        const struct process_profile *process)
{
    json_break(json);
    json_open(json, NULL, '{');
    json_put_figure(json, "pid", process->pid);
    json_put_figure(json, "ppid", process->ppid);
    json_put_text(json, "name", process->name);
    json_put_text(json, "title", process->title);
    put_other_host(json, profile, process->host);
    json_put_figure(json, "members", process->members);
    json_put_flag(json, "ended", process->ended);
    json_break(json);
    json_put_text(json, "engine", process->engine);
    json_put_text(json, "clock", process->clock);
    json_put_figure(json, "resolution_ns", process->resolution_ns ?: UNMEASURED);
    json_put_text(json, "fallback_reason", process->fallback_reason);
    json_break(json);
    for (size_t i = 0; i < USAGE_FIELD_COUNT; i++)
        json_put_figure(json, USAGE_FIELDS[i].key,
                        *(const int64_t *)((const char *)&process->usage + USAGE_FIELDS[i].offset));
    json_put_share(json, "busiest_tracing_share", process->usage.busiest_tracing_share);
    put_rows(json, process);
    put_in_flight(json, process);
    json_close(json, '}');
}

static void put_wakeup_detail(struct json_writer *json, const struct outlier *outlier)
{
    json_put_figure(json, "cpu", outlier->cpu);
    json_put_text(json, "policy", outlier->policy);
    json_put_figure(json, "timer_slack_ns", outlier->timer_slack_ns);
    json_put_figure(json, "timer_wait_ns", outlier->timer_wait_ns);
    json_put_figure(json, "cpu_wait_ns", outlier->cpu_wait_ns);
    json_open(json, "suspects", '[');
    ARRAY_FOREACH (suspect, &outlier->suspects) {
        json_open(json, NULL, '{');
        json_put_text(json, "description", suspect->description);
        json_put_flag(json, "seen", suspect->seen);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_slowest(struct json_writer *json, const struct profile *profile,
                        enum span_kind kind)
{
    json_open(json, SPAN_LIST_KEYS[kind], '[');
    ARRAY_FOREACH (outlier, &profile->slowest[kind]) {
        json_break(json);
        json_open(json, NULL, '{');
        json_put_figure(json, "unix_us", outlier->unix_us);
        json_put_figure(json, "duration_ns", outlier->duration_ns);
        put_other_host(json, profile, outlier->host);
        json_put_figure(json, "pid", outlier->pid);
        json_put_figure(json, "tid", outlier->tid);
        json_put_text(json, "thread", outlier->thread);
        json_put_text(json, "name", outlier->operation);
        json_put_text(json, "target", outlier->target);
        json_put_text(json, "arguments", outlier->arguments);
        json_put_text(json, "errno", outlier->error ? error_label(outlier->error).text : NULL);
        json_put_flag(json, "unclear", outlier->unclear);
        if (kind == SPAN_WAKEUP)
            put_wakeup_detail(json, outlier);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_series(struct json_writer *json, const char *key, const struct series *series)
{
    json_break(json);
    json_open(json, key, '{');
    json_put_figure(json, "column_ns", INT64_C(1) << series->shift);
    json_open(json, "columns", '[');
    for (size_t column = 0; column < series->columns; column++) {
        const int64_t *counts = series->counts[column];
        size_t first = 0, end = OCTAVE_COUNT;
        while (end > 0 && counts[end - 1] == 0)
            end--;
        while (first < end && counts[first] == 0)
            first++;
        json_open(json, NULL, '[');
        if (first < end)
            json_put_integer(json, NULL, (int64_t)first);
        for (size_t octave = first; octave < end; octave++)
            json_put_integer(json, NULL, counts[octave]);
        json_close(json, ']');
    }
    json_close(json, ']');
    json_close(json, '}');
}

static void put_run(struct json_writer *json, const struct profile *profile)
{
    const struct process_profile *typical = profile_typical_method(profile);
    json_put_text(json, "format", "lattrace");
    json_put_figure(json, "version", SAVED_RUN_VERSION);
    json_put_text(json, "host", profile->host);
    json_put_figure(json, "runs", profile->runs);
    json_put_figure(json, "start_unix_us", profile->start_unix_us);
    json_put_figure(json, "duration_ns", profile->duration_ns);
    json_break(json);
    json_put_text(json, "engine", typical ? typical->engine : "ptrace");
    json_put_text(json, "clock", typical ? typical->clock : NULL);
    json_put_figure(json, "resolution_ns",
                    typical && typical->resolution_ns ? typical->resolution_ns : UNMEASURED);
    json_put_figure(json, "lost", profile->lost);
    json_put_figure(json, "dropped_lines", profile->dropped_lines);
    json_put_flag(json, "estimated", profile_is_estimated(profile));
    json_break(json);
    json_open(json, "caveats", '[');
    ARRAY_FOREACH (caveat, &profile->caveats)
        json_put_text(json, NULL, *caveat);
    json_close(json, ']');
}

static void put_profile(struct json_writer *json, const struct profile *profile)
{
    put_run(json, profile);
    json_break(json);
    json_open(json, "processes", '[');
    ARRAY_FOREACH (process, &profile->processes)
        put_process(json, profile, *process);
    json_close(json, ']');
    json_break(json);
    json_open(json, "slowest", '{');
    for (int kind = 0; kind < SPAN_KIND_COUNT; kind++)
        put_slowest(json, profile, kind);
    json_close(json, '}');
    json_break(json);
    json_open(json, "series", '{');
    for (int kind = 0; kind < SPAN_KIND_COUNT; kind++) {
        if (profile->series[kind])
            put_series(json, SPAN_LIST_KEYS[kind], profile->series[kind]);
    }
    json_close(json, '}');
}

static void put_changes(struct json_writer *json, const struct profile *profile,
                        const struct report_options *options)
{
    AUTO_TABLE struct table *table = table_of_changes(profile, options, 0);
    json_break(json);
    json_open(json, "changes", '[');
    ARRAY_FOREACH (row, &table->rows) {
        json_break(json);
        json_open(json, NULL, '{');
        ARRAY_FOREACH (column, &table->columns) {
            if (column_is_text(column))
                json_put_text(json, column->name, row_cell(row, column->id)->text);
            else
                json_put_figure(json, column->name, row_cell(row, column->id)->number);
        }
        json_close(json, '}');
    }
    json_close(json, ']');
}

void write_json(FILE *out, const struct profile *profile, const struct report_options *options)
{
    struct json_writer json = {.out = out, .indents = true};
    json_open(&json, NULL, '{');
    put_profile(&json, profile);
    if (options->baseline)
        put_changes(&json, profile, options);
    json_close(&json, '}');
    fputc('\n', out);
}

void report_write_json_line(FILE *out, const struct profile *profile)
{
    struct json_writer json = {.out = out};
    json_open(&json, NULL, '{');
    put_profile(&json, profile);
    json_close(&json, '}');
    fputc('\n', out);
}
