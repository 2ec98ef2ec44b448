/* Latency over time, for heat maps. Columns double in width as the run grows. */
#pragma once

#include "report/profile/histogram.h"

enum { SERIES_COLUMNS = 256, SERIES_FINEST_SHIFT = 14 };

struct series {
    int shift;      /* a column is 1 << shift ns wide, and the first begins with the run */
    size_t columns; /* those past it are empty */
    int64_t counts[SERIES_COLUMNS][OCTAVE_COUNT]; /* by when spans ended, and octave_of(duration) */
};

/* These create *SERIES if it is NULL. Release it with free. */
void series_add(struct series **series, int64_t offset_ns, size_t octave, int64_t count);
void series_merge(struct series **series, const struct series *from);
