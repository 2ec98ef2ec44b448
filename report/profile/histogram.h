/* Durations in sparse log-linear buckets, 32 an octave. Percentiles are within 1.6%; count, min
 * and max are exact, and so is merging. All zeros is an empty histogram. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Counts stay below this, where JSON tools are exact. */
#define MAX_COUNT (INT64_C(1) << 52)

struct histogram {
    int64_t count;
    int64_t min_ns;
    int64_t max_ns;
    uint64_t *buckets; /* sorted; each packs an index and a count */
    uint32_t used;
    uint32_t capacity;
};

/* COUNT durations from LOW_NS up to but not including HIGH_NS. */
struct bucket {
    int64_t low_ns;
    int64_t high_ns;
    int64_t count;
};

void histogram_add(struct histogram *histogram, int64_t ns, int64_t count);
void histogram_merge(struct histogram *into, const struct histogram *from);
void histogram_clear(struct histogram *histogram);

/* POSITION is below histogram->used. */
struct bucket histogram_bucket(const struct histogram *histogram, size_t position);
/* The low end of the bucket that NS falls in, and of the next. */
int64_t histogram_floor(int64_t ns);
int64_t histogram_ceiling(int64_t ns);

/* FRACTION is from 0 to 1. UNMEASURED if the histogram is empty. */
int64_t histogram_percentile(const struct histogram *histogram, double fraction);

/* The log2 view. Bounds double from 1 us, and again from 1 ms and 1 s, so that they read well:
 * 256us, 512us, 1ms, 2ms. A bucket that straddles a bound counts above it. */
enum { OCTAVE_COUNT = 48 };

size_t octave_of(int64_t ns);
int64_t octave_low_ns(size_t octave); /* up to and including OCTAVE_COUNT */

struct octaves {
    size_t first, end; /* those outside are empty */
    int64_t tallest;
    int64_t counts[OCTAVE_COUNT];
};

struct octaves histogram_octaves(const struct histogram *histogram);
