/* Reads the rows of a saved run, and refuses those whose figures contradict each other. */
#include "report/load/json_reader.h"

#include <inttypes.h>

/* Tools that hold numbers as doubles round the largest. */
static const double ROUNDING = 1e-9;

enum { SAVED_RUN_MAX_FRAMES = 1024 };

struct row_context {
    struct process_profile *process;
    enum row_kind kind;
};

static bool roughly_equal(int64_t left, int64_t right)
{
    return (double)llabs(left - right) <= ROUNDING * (double)left * (left > MAX_COUNT);
}

static void read_counts(struct reader *reader, json_t *object, struct stats *stats)
{
    stats->calls = as_count(reader, json_object_get(object, "calls"), "calls");
    stats->partial = read_count_or(reader, object, "partial", 0);
    stats->estimated = read_count_or(reader, object, "estimated_calls", 0);
    int64_t total_ns = read_figure(reader, object, "total_ns");
    stats->total_ns = MAX(total_ns, 0);
    if (stats->estimated > stats->calls + stats->partial)
        reader_fail(reader, "inconsistent: it has more estimated_calls than calls");
}

static void read_errors(struct reader *reader, json_t *object, struct stats *stats)
{
    json_t *errnos = read_member(reader, object, "errnos", JSON_OBJECT), *count;
    const char *label;
    if (json_object_size(errnos) > 4096)
        reader_fail(reader, "it has more errnos than there are");
    json_object_foreach (errnos, label, count) {
        if (!reader->error)
            stats_add_errors(stats, error_by_label(reader, label),
                             as_count(reader, count, "an errno"));
    }
    int64_t errors = read_count_or(reader, object, "errors", 0);
    if (errors > stats->calls)
        reader_fail(reader, "inconsistent: it has more errors than calls");
    if (errors != stats_errors(stats))
        reader_fail(reader, "inconsistent: its errnos do not add up to its errors");
}

static void read_histogram(struct reader *reader, json_t *object, struct histogram *histogram)
{
    json_t *runs = read_member(reader, object, "histogram", JSON_ARRAY), *run;
    size_t at;
    json_array_foreach (runs, at, run) {
        int64_t low_ns = as_number(reader, json_array_get(run, 0), "a histogram's duration");
        if (histogram_floor(low_ns) != low_ns)
            reader_fail(reader, "no histogram bucket begins at %" PRId64 " ns", low_ns);
        for (size_t i = 1, size = json_array_size(run); i < size; i++) {
            int64_t count = as_count(reader, json_array_get(run, i), "a histogram's count");
            if (count > 0)
                histogram_add(histogram, low_ns, count);
            low_ns = histogram_ceiling(low_ns);
        }
    }
}

static void read_extremes(struct reader *reader, json_t *object, struct histogram *histogram)
{
    static const char *const keys[] = {"min_ns", "p50_ns", "p90_ns", "p99_ns", "max_ns"};
    int64_t figures[COUNT_OF(keys)];
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        figures[i] = read_figure(reader, object, keys[i]);
        if (i > 0 && figures[i] >= 0 && figures[i] < figures[i - 1])
            reader_fail(reader, "inconsistent: its %s is less than its %s", keys[i], keys[i - 1]);
    }
    int64_t min_ns = figures[0], max_ns = figures[COUNT_OF(keys) - 1];
    if (histogram->count == 0)
        return;
    if (min_ns < 0 || max_ns < min_ns || histogram_floor(min_ns) != histogram->min_ns ||
        histogram_floor(max_ns) != histogram->max_ns) {
        reader_fail(reader, "inconsistent: its min_ns or max_ns is not where its histogram ends");
        return;
    }
    histogram->min_ns = min_ns;
    histogram->max_ns = max_ns;
}

static void check_total(struct reader *reader, const struct stats *stats)
{
    double least = 0, most = 0, total = (double)stats->total_ns;
    for (size_t i = 0; i < stats->histogram.used; i++) {
        struct bucket bucket = histogram_bucket(&stats->histogram, i);
        least += (double)bucket.low_ns * (double)bucket.count;
        most += (double)bucket.high_ns * (double)bucket.count;
    }
    if (total < MIN(least, 0x1p63) * (1 - ROUNDING) ||
        (stats->partial == 0 && total > most * (1 + ROUNDING)))
        reader_fail(reader, "inconsistent: its total_ns is not what its histogram adds up to");
}

static void read_stats(struct reader *reader, json_t *object, struct stats *stats)
{
    read_counts(reader, object, stats);
    int64_t cpu_ns = read_figure(reader, object, "cpu_ns");
    int64_t bytes = read_figure(reader, object, "bytes");
    stats->bytes = MAX(bytes, 0);
    stats->cpu_ns = MAX(cpu_ns, 0);
    if (cpu_ns >= 0)
        stats->cpu_calls =
            read_count_or(reader, object, "cpu_calls", stats->calls + stats->partial);
    read_histogram(reader, object, &stats->histogram);
    if (stats->calls - read_count_or(reader, object, "untimed_calls", 0) != stats->histogram.count)
        reader_fail(reader, "inconsistent: it has %" PRId64 " calls, and its histogram %" PRId64,
                    stats->calls, stats->histogram.count);
    read_errors(reader, object, stats);
    read_extremes(reader, object, &stats->histogram);
    check_total(reader, stats);
}

/* Takes over what STATS holds. */
static void add_row(struct process_profile *process, const struct row_key *key, struct stats *stats)
{
    if (stats->calls || stats->partial) {
        struct stats *row = process_stats(process, key);
        if (row->calls == 0 && row->partial == 0) {
            *row = *stats;
            return;
        }
        stats_merge(row, stats);
    }
    stats_clear(stats);
}

/* Returns the time that is idle. */
static int64_t read_classes(struct reader *reader, json_t *classes, struct process_profile *process,
                            struct row_key key, const struct stats *whole)
{
    int64_t calls = 0, total_ns = 0, idle_ns = 0;
    for (key.wait_class = 0; key.wait_class < (int)WAIT_CLASS_COUNT; key.wait_class++) {
        json_t *object =
            read_member(reader, classes, WAIT_CLASS_NAMES[key.wait_class], JSON_OBJECT);
        struct stats stats = {0};
        if (object)
            read_stats(reader, object, &stats);
        calls += stats.calls;
        add_to(&total_ns, stats.total_ns);
        idle_ns += key.wait_class == WAIT_IDLE ? stats.total_ns : 0;
        add_row(process, &key, &stats);
    }
    if (calls != whole->calls || !roughly_equal(total_ns, whole->total_ns))
        reader_fail(reader, "inconsistent: its classes do not add up to it");
    return idle_ns;
}

static void read_figures(struct reader *reader, json_t *object, struct process_profile *process,
                         struct row_key key)
{
    struct stats stats = {0};
    read_stats(reader, object, &stats);
    json_t *classes = read_member(reader, object, "classes", JSON_OBJECT);
    int64_t idle_ns, stated_idle_ns = read_figure(reader, object, "idle_ns");
    if (classes) {
        idle_ns = read_classes(reader, classes, process, key, &stats);
        stats_clear(&stats);
    } else {
        key.wait_class = read_class(reader, object);
        idle_ns = key.wait_class == WAIT_IDLE ? stats.total_ns : 0;
        add_row(process, &key, &stats);
    }
    if (stated_idle_ns >= 0 && stated_idle_ns != idle_ns)
        reader_fail(reader, "inconsistent: its idle_ns is not the time of its idle class");
}

char *read_frames(struct reader *reader, json_t *object)
{
    json_t *frames = read_member(reader, object, "frames", JSON_ARRAY), *frame;
    if (json_array_size(frames) == 0 || json_array_size(frames) > SAVED_RUN_MAX_FRAMES)
        reader_fail(reader, "a stack has no frames, or more than %d", SAVED_RUN_MAX_FRAMES);
    char *text = NULL;
    size_t size, at;
    FILE *out = allocated(open_memstream(&text, &size));
    json_array_foreach (frames, at, frame) {
        AUTO_FREE char *function = as_text(reader, json_array_get(frame, 0), "a frame's function");
        AUTO_FREE char *library = as_text(reader, json_array_get(frame, 1), "a frame's library");
        fprintf(out, "%s\t%s\n", function, library);
    }
    fclose(out);
    return allocated(text);
}

/* Sets the key's tid, and returns its label. */
static char *read_thread(struct reader *reader, json_t *object, struct process_profile *process,
                         struct row_key *key)
{
    char *name = read_text(reader, object, "thread");
    key->tid = read_id(reader, object, "tid");
    if (key->tid) {
        process_name_thread(process, key->tid, name);
        *name = '\0';
    }
    return name;
}

static void read_row(struct reader *reader, json_t *object, void *context)
{
    const struct row_context *where = context;
    const struct row_list *list = &ROW_LISTS[where->kind];
    struct row_key key = {.kind = where->kind};
    AUTO_FREE char *operation =
        list->operation_key ? read_text(reader, object, list->operation_key) : NULL;
    AUTO_FREE char *label = list->target_key  ? read_text(reader, object, list->target_key)
                            : list->by_thread ? read_thread(reader, object, where->process, &key)
                            : list->by_stack  ? read_frames(reader, object)
                                              : NULL;
    key.operation = operation ?: "";
    key.label = label ?: "";
    if (!list->by_stack) {
        read_figures(reader, object, where->process, key);
        return;
    }
    struct stats stats = {0};
    read_counts(reader, object, &stats);
    key.wait_class = read_class(reader, object);
    add_row(where->process, &key, &stats);
}

static void copy_to_only_thread(struct reader *reader, json_t *thread,
                                struct process_profile *process)
{
    struct row_key key = {.kind = ROW_THREAD};
    AUTO_FREE char *label = read_thread(reader, thread, process, &key);
    key.label = label;
    for (size_t i = 0, count = process->rows.count; i < count; i++) {
        const struct row *row = process->rows.items[i];
        key.operation = row->key.operation;
        key.wait_class = row->key.wait_class;
        if (row->key.kind == ROW_SYSCALL)
            stats_merge(process_stats(process, &key), &row->stats);
    }
}

void read_rows(struct reader *reader, json_t *object, struct process_profile *process)
{
    if (!json_is_array(json_object_get(object, ROW_LISTS[ROW_SYSCALL].key)))
        reader_fail(reader, "it has no list of \"syscalls\"");
    for (enum row_kind kind = 0; kind < ROW_KIND_COUNT; kind++)
        read_each(reader, object, ROW_LISTS[kind].key, read_row,
                  &(struct row_context){process, kind});
    json_t *only_thread = read_member(reader, object, "only_thread", JSON_OBJECT);
    if (only_thread)
        copy_to_only_thread(reader, only_thread, process);
}
