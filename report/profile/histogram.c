#include "report/profile/histogram.h"

#include "base/event.h"
#include "base/memory.h"
#include "report/profile/capped.h"

#include <math.h>
#include <string.h>

enum { STEP_BITS = 5, COUNT_BITS = 53 };

static int floor_log2(uint64_t value)
{
    return 63 - __builtin_clzll(value | 1);
}

/* Buckets of this size are 1 << shift wide. */
static int shift_for(int64_t ns)
{
    return MAX(floor_log2(ns) - STEP_BITS, 0);
}

static uint64_t index_for(int64_t ns)
{
    int shift = shift_for(ns);
    return ((uint64_t)shift << STEP_BITS) + (ns >> shift);
}

static uint64_t index_in(uint64_t packed)
{
    return packed >> COUNT_BITS;
}

static int64_t count_in(uint64_t packed)
{
    return (int64_t)(packed & ((UINT64_C(1) << COUNT_BITS) - 1));
}

static uint64_t pack(uint64_t index, int64_t count)
{
    return index << COUNT_BITS | (uint64_t)MIN(count, MAX_COUNT);
}

/* The first bucket at or past INDEX. It avoids branches, which latencies would mispredict. */
static size_t position_for(const struct histogram *histogram, uint64_t index)
{
    uint64_t wanted = pack(index, 0);
    size_t base = 0, left = histogram->used;
    for (; left > 1; left -= left / 2)
        base += histogram->buckets[base + left / 2 - 1] < wanted ? left / 2 : 0;
    return base + (left && histogram->buckets[base] < wanted);
}

static void update_totals(struct histogram *histogram, int64_t min_ns, int64_t max_ns,
                          int64_t count)
{
    histogram->min_ns = histogram->count ? MIN(histogram->min_ns, min_ns) : min_ns;
    histogram->max_ns = MAX(histogram->max_ns, max_ns);
    histogram->count = capped_sum(histogram->count, count);
}

static void add_to_bucket(struct histogram *histogram, size_t at, uint64_t index, int64_t count)
{
    if (at < histogram->used && index_in(histogram->buckets[at]) == index) {
        histogram->buckets[at] = pack(index, count_in(histogram->buckets[at]) + count);
        return;
    }
    if (histogram->used == histogram->capacity) {
        histogram->capacity = MAX(3, histogram->capacity + histogram->capacity / 2);
        histogram->buckets =
            allocated(reallocarray(histogram->buckets, histogram->capacity, sizeof(uint64_t)));
    }
    memmove(histogram->buckets + at + 1, histogram->buckets + at,
            (histogram->used++ - at) * sizeof(uint64_t));
    histogram->buckets[at] = pack(index, count);
}

void histogram_add(struct histogram *histogram, int64_t ns, int64_t count)
{
    uint64_t index = index_for(ns);
    add_to_bucket(histogram, position_for(histogram, index), index, count);
    update_totals(histogram, ns, ns, count);
}

void histogram_merge(struct histogram *into, const struct histogram *from)
{
    for (size_t i = 0, at = 0; i < from->used; i++) {
        uint64_t index = index_in(from->buckets[i]);
        while (at < into->used && index_in(into->buckets[at]) < index)
            at++;
        add_to_bucket(into, at, index, count_in(from->buckets[i]));
    }
    if (from->count)
        update_totals(into, from->min_ns, from->max_ns, from->count);
}

void histogram_clear(struct histogram *histogram)
{
    free(histogram->buckets);
    *histogram = (struct histogram){0};
}

struct bucket histogram_bucket(const struct histogram *histogram, size_t position)
{
    uint64_t packed = histogram->buckets[position], index = index_in(packed);
    int shift = MAX((int)(index >> STEP_BITS) - 1, 0);
    int64_t low = (int64_t)(index - ((uint64_t)shift << STEP_BITS)) << shift;
    return (struct bucket){low, capped_sum(low, INT64_C(1) << shift), count_in(packed)};
}

int64_t histogram_floor(int64_t ns)
{
    int shift = shift_for(ns);
    return ns >> shift << shift;
}

int64_t histogram_ceiling(int64_t ns)
{
    return capped_sum(histogram_floor(ns), INT64_C(1) << shift_for(ns));
}

/* The duration of the RANKth fastest, counting from 1. */
static int64_t histogram_at_rank(const struct histogram *histogram, int64_t rank)
{
    if (histogram->count == 0)
        return UNMEASURED;
    if (rank <= 1)
        return histogram->min_ns;
    for (size_t i = 0, left = rank; rank < histogram->count && i < histogram->used; i++) {
        struct bucket bucket = histogram_bucket(histogram, i);
        if (left <= (size_t)bucket.count) {
            int64_t middle = bucket.low_ns + (bucket.high_ns - bucket.low_ns) / 2;
            return MIN(MAX(middle, histogram->min_ns), histogram->max_ns);
        }
        left -= bucket.count;
    }
    return histogram->max_ns;
}

int64_t histogram_percentile(const struct histogram *histogram, double fraction)
{
    const double rounding_error = 1e-7;
    double rank = ceil(fraction * (double)histogram->count - rounding_error);
    return histogram_at_rank(histogram, capped_integer(rank));
}

int64_t octave_low_ns(size_t octave)
{
    static const int64_t units[] = {1, 1000, 1000000, 1000000000};
    size_t unit = MIN(octave / 10, COUNT_OF(units) - 1);
    return octave == 0 ? 0 : units[unit] << (octave - 10 * unit);
}

size_t octave_of(int64_t ns)
{
    int64_t last_in_bucket = ns | (int64_t)((UINT64_C(1) << shift_for(ns)) - 1);
    size_t octave = floor_log2(ns);
    if (octave >= OCTAVE_COUNT - 1)
        return OCTAVE_COUNT - 1;
    return octave + (last_in_bucket >= octave_low_ns(octave + 1));
}

struct octaves histogram_octaves(const struct histogram *histogram)
{
    struct octaves octaves = {0};
    for (size_t i = 0; i < histogram->used; i++) {
        struct bucket bucket = histogram_bucket(histogram, i);
        size_t octave = octave_of(bucket.low_ns);
        if (i == 0)
            octaves.first = octave;
        octaves.end = octave + 1;
        octaves.counts[octave] += bucket.count;
        octaves.tallest = MAX(octaves.tallest, octaves.counts[octave]);
    }
    return octaves;
}
