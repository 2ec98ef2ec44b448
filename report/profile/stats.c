#include "report/profile/stats.h"

#include "syscalls/syscalls.h"

#include <errno.h>
#include <string.h>

const char *const WAIT_CLASS_NAMES[] = {"work", "blocked", "idle", "unclear"};

bool is_futex(const char *operation)
{
    return strncmp(operation, "futex", strlen("futex")) == 0;
}

void stats_add(struct stats *stats, const struct span *span)
{
    int64_t count = MAX(span->weight, 1);
    bool timed = span->duration_ns >= 0;
    if (timed) {
        add_to(&stats->total_ns, capped_product(span->duration_ns, count));
        stats->estimated += span->weight;
    }
    if (span->cpu_ns >= 0) {
        add_to(&stats->cpu_ns, capped_product(span->cpu_ns, count));
        stats->cpu_calls += count;
    }
    if (span->partial || span->unfinished) {
        stats->partial += count;
        return;
    }
    stats->calls += count;
    if (span->bytes > 0)
        add_to(&stats->bytes, capped_product(span->bytes, count));
    if (span->error > 0)
        stats_add_errors(stats, span->error, count);
    if (timed)
        histogram_add(&stats->histogram, span->duration_ns, count);
}

void stats_add_errors(struct stats *stats, int error, int64_t count)
{
    size_t at = 0;
    while (at < stats->error_kinds && stats->errors[at].error < error)
        at++;
    if (at == stats->error_kinds || stats->errors[at].error != error) {
        stats->errors =
            allocated(reallocarray(stats->errors, stats->error_kinds + 1, sizeof *stats->errors));
        memmove(stats->errors + at + 1, stats->errors + at,
                (stats->error_kinds++ - at) * sizeof *stats->errors);
        stats->errors[at] = (struct error_count){.error = error};
    }
    add_to(&stats->errors[at].count, count);
}

void stats_merge(struct stats *into, const struct stats *from)
{
    add_to(&into->calls, from->calls);
    add_to(&into->partial, from->partial);
    add_to(&into->estimated, from->estimated);
    add_to(&into->total_ns, from->total_ns);
    add_to(&into->cpu_ns, from->cpu_ns);
    add_to(&into->cpu_calls, from->cpu_calls);
    add_to(&into->bytes, from->bytes);
    histogram_merge(&into->histogram, &from->histogram);
    for (size_t i = 0; i < from->error_kinds; i++)
        stats_add_errors(into, from->errors[i].error, from->errors[i].count);
}

void stats_clear(struct stats *stats)
{
    histogram_clear(&stats->histogram);
    free(stats->errors);
    *stats = (struct stats){0};
}

struct short_text error_label(int error)
{
    const char *name = errno_name(error);
    return name ? short_text("%s", name) : short_text("errno_%d", error);
}

int64_t stats_errors(const struct stats *stats)
{
    int64_t sum = 0;
    for (size_t i = 0; i < stats->error_kinds; i++)
        add_to(&sum, stats->errors[i].count);
    return sum;
}

bool error_is_retry(int error)
{
    return error == EAGAIN || error == EINPROGRESS;
}

int64_t stats_retries(const struct stats *stats)
{
    int64_t sum = 0;
    for (size_t i = 0; i < stats->error_kinds; i++)
        add_to(&sum, error_is_retry(stats->errors[i].error) ? stats->errors[i].count : 0);
    return sum;
}

int64_t stats_total_ns(const struct stats *stats)
{
    bool untimed = stats->calls > 0 && stats->histogram.count == 0 && stats->total_ns == 0;
    return untimed ? UNMEASURED : stats->total_ns;
}

/* A sum that lacks more than a tenth of the calls would mislead. */
int64_t stats_cpu_ns(const struct stats *stats)
{
    bool covered = stats->cpu_calls > 0 && stats->cpu_calls >= stats->calls - stats->calls / 10;
    return covered ? stats->cpu_ns : UNMEASURED;
}

int64_t stats_mean_ns(const struct stats *stats)
{
    const struct histogram *histogram = &stats->histogram;
    if (histogram->count == 0)
        return UNMEASURED;
    if (stats->partial == 0)
        return stats->total_ns / histogram->count;
    /* The total includes partial calls, and the histogram does not. */
    double sum = 0;
    for (size_t i = 0; i < histogram->used; i++) {
        struct bucket bucket = histogram_bucket(histogram, i);
        sum += ((double)bucket.low_ns + (double)bucket.high_ns) / 2 * (double)bucket.count;
    }
    int64_t mean = capped_integer(sum / (double)histogram->count);
    return MIN(MAX(mean, histogram->min_ns), histogram->max_ns);
}
