/* Prometheus's text format, for node_exporter's textfile collector. */
#include "base/clock.h"
#include "report/formats/formats.h"
#include "report/views/views.h"

#include <inttypes.h>
#include <string.h>

/* Every series has the same bounds, so that they can be summed: 1 us to 16 s. */
enum { FIRST_BOUND = 10, LAST_BOUND = 34 };

static const struct {
    const char *name, *help;
} HISTOGRAMS[SPAN_KIND_COUNT] = {
    {"lattrace_syscall_duration_seconds", "Latency of system calls that returned."},
    {"lattrace_reply_duration_seconds", "Time from a request written to its answer's first byte."},
    {"lattrace_major_fault_duration_seconds", "Latency of major page faults."},
    {"lattrace_wakeup_lateness_seconds", "Lateness past the deadline that a thread asked for."},
};

/* Rows with the same labels are one series: a pid may have been used twice. */
struct metric {
    char *labels;
    struct stats stats;
};

typedef ARRAY_OF(struct metric *) metric_list;

static void add_label(char **labels, const char *name, const char *value)
{
    if (!value)
        return;
    AUTO_FREE char *quoted = allocated(malloc(2 * strlen(value) + 1));
    char *out = quoted;
    for (; *value; value++) {
        if (*value == '"' || *value == '\\')
            *out++ = '\\';
        *out++ = *value;
    }
    *out = '\0';
    append_item(labels, ",", "%s=\"%s\"", name, quoted);
}

static char *labels_of(const struct profile *profile, const struct query *query,
                       const struct table_row *row)
{
    const struct scope *scope = &row->scope;
    const struct process_profile *process = scope->process;
    char *labels = NULL;
    add_label(&labels, "host", process && !*profile->host ? process->host : scope->host);
    add_label(&labels, "process", process ? process->name : scope->name);
    if (process)
        append_item(&labels, ",", "pid=\"%d\"", process->pid);
    add_label(&labels, "thread", scope->thread);
    if (scope->thread)
        append_item(&labels, ",", "tid=\"%d\"", scope->tid);
    add_label(&labels, "target", scope->target);
    if (query->kind == SPAN_SYSCALL) {
        add_label(&labels, "syscall", row->rest ? "(more)" : scope->operation);
        add_label(&labels, "idle", query->classes == CLASSES_IDLE ? "true" : "false");
    }
    return labels ?: copy_text("target=\"(more)\"");
}

static void gather(metric_list *metrics, const struct profile *profile, const struct query *query)
{
    AUTO_TABLE struct table *table = table_of_stats(profile, query);
    Hash_table *index = lookup_by_name_new(NULL);
    ARRAY_FOREACH (row, &table->rows) {
        AUTO_FREE char *labels = labels_of(profile, query, row);
        struct metric *metric = lookup_name(index, labels);
        if (!metric) {
            metric = NEW(struct metric);
            metric->labels = copy_text(labels);
            lookup_add(index, metric);
            ARRAY_PUSH(metrics, metric);
        }
        stats_merge(&metric->stats, &row->stats);
    }
    hash_free(index);
}

static void put_family(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void put_seconds(FILE *out, int64_t ns)
{
    fprintf(out, " %" PRId64 ".%09" PRId64 "\n", ns / NS_PER_S, ns % NS_PER_S);
}

static void put_histogram(FILE *out, const char *name, const struct metric *metric)
{
    const struct stats *stats = &metric->stats;
    struct octaves octaves = histogram_octaves(&stats->histogram);
    int64_t below = 0;
    for (size_t octave = 0; octave < LAST_BOUND; octave++) {
        add_to(&below, octaves.counts[octave]);
        if (octave + 1 >= FIRST_BOUND)
            fprintf(out, "%s_bucket{%s,le=\"%g\"} %" PRId64 "\n", name, metric->labels,
                    (double)octave_low_ns(octave + 1) / NS_PER_S, below);
    }
    int64_t count = stats->histogram.count;
    fprintf(out, "%s_bucket{%s,le=\"+Inf\"} %" PRId64 "\n", name, metric->labels, count);
    fprintf(out, "%s_sum{%s}", name, metric->labels);
    put_seconds(out, stats->total_ns);
    fprintf(out, "%s_count{%s} %" PRId64 "\n", name, metric->labels, count);
}

static void put_syscall_counters(FILE *out, const metric_list *metrics)
{
    put_family(out, "lattrace_syscall_errors_total", "counter", "System calls that failed.");
    ARRAY_FOREACH (metric, metrics) {
        const struct stats *stats = &(*metric)->stats;
        for (size_t i = 0; i < stats->error_kinds; i++)
            fprintf(out, "lattrace_syscall_errors_total{%s,errno=\"%s\"} %" PRId64 "\n",
                    (*metric)->labels, error_label(stats->errors[i].error).text,
                    stats->errors[i].count);
    }
    put_family(out, "lattrace_syscall_bytes_total", "counter", "Bytes that system calls moved.");
    ARRAY_FOREACH (metric, metrics) {
        if ((*metric)->stats.bytes)
            fprintf(out, "lattrace_syscall_bytes_total{%s} %" PRId64 "\n", (*metric)->labels,
                    (*metric)->stats.bytes);
    }
    put_family(out, "lattrace_syscall_cpu_seconds_total", "counter", "CPU time in system calls.");
    ARRAY_FOREACH (metric, metrics) {
        if (stats_cpu_ns(&(*metric)->stats) < 0)
            continue;
        fprintf(out, "lattrace_syscall_cpu_seconds_total{%s}", (*metric)->labels);
        put_seconds(out, (*metric)->stats.cpu_ns);
    }
}

/* Faults can be counted where they cannot be timed. */
static void put_fault_counter(FILE *out, const metric_list *metrics)
{
    put_family(out, "lattrace_major_faults_total", "counter", "Major page faults.");
    ARRAY_FOREACH (metric, metrics)
        fprintf(out, "lattrace_major_faults_total{%s} %" PRId64 "\n", (*metric)->labels,
                (*metric)->stats.calls);
}

static void put_kind(FILE *out, const struct profile *profile, const struct report_options *options,
                     enum span_kind kind)
{
    /* Pids come and go, and each would leave its series behind. */
    enum grouping by = options->by == BY_DEFAULT ? BY_NAME : options->by;
    struct query query = {kind, export_keys(kind, by), .classes = CLASSES_RANKED,
                          .sort = options->top ? options->sort : SORT_NAME, .top = options->top};
    metric_list metrics = {0};
    gather(&metrics, profile, &query);
    query.classes = CLASSES_IDLE;
    if (kind == SPAN_SYSCALL)
        gather(&metrics, profile, &query);
    if (metrics.count == 0)
        return;
    put_family(out, HISTOGRAMS[kind].name, "histogram", HISTOGRAMS[kind].help);
    ARRAY_FOREACH (metric, &metrics)
        put_histogram(out, HISTOGRAMS[kind].name, *metric);
    if (kind == SPAN_SYSCALL)
        put_syscall_counters(out, &metrics);
    if (kind == SPAN_FAULT)
        put_fault_counter(out, &metrics);
    ARRAY_FOREACH (metric, &metrics) {
        stats_clear(&(*metric)->stats);
        free((*metric)->labels);
        free(*metric);
    }
    free(metrics.items);
}

void write_prometheus(FILE *out, const struct profile *profile,
                      const struct report_options *options)
{
    put_family(out, "lattrace_traced_seconds_total", "counter", "How long the trace has run.");
    fputs("lattrace_traced_seconds_total", out);
    put_seconds(out, profile->duration_ns);
    put_family(out, "lattrace_lost_events_total", "counter", "Events lost to full buffers.");
    fprintf(out, "lattrace_lost_events_total %" PRId64 "\n", profile->lost);
    put_family(out, "lattrace_estimated", "gauge", "1 if figures are scaled up from samples.");
    fprintf(out, "lattrace_estimated %d\n", profile_is_estimated(profile));
    for (enum span_kind kind = 0; kind < (int)SPAN_KIND_COUNT; kind++)
        put_kind(out, profile, options, kind);
}
