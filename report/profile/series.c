#include "report/profile/series.h"

#include "base/memory.h"
#include "report/profile/capped.h"

static void double_column_width(struct series *series)
{
    for (size_t column = 1; column < series->columns; column++) {
        for (size_t octave = 0; octave < OCTAVE_COUNT; octave++) {
            add_to(&series->counts[column / 2][octave], series->counts[column][octave]);
            series->counts[column][octave] = 0;
        }
    }
    series->columns = (series->columns + 1) / 2;
    series->shift++;
}

static struct series *get_or_create(struct series **series)
{
    if (!*series) {
        *series = NEW(struct series);
        (*series)->shift = SERIES_FINEST_SHIFT;
    }
    return *series;
}

void series_add(struct series **series, int64_t offset_ns, size_t octave, int64_t count)
{
    struct series *into = get_or_create(series);
    offset_ns = MAX(offset_ns, 0);
    while (offset_ns >> into->shift >= SERIES_COLUMNS)
        double_column_width(into);
    size_t column = offset_ns >> into->shift;
    into->columns = MAX(into->columns, column + 1);
    add_to(&into->counts[column][octave], count);
}

void series_merge(struct series **series, const struct series *from)
{
    if (!from)
        return;
    while (get_or_create(series)->shift < from->shift)
        double_column_width(*series);
    for (size_t column = 0; column < from->columns; column++) {
        for (size_t octave = 0; octave < OCTAVE_COUNT; octave++) {
            if (from->counts[column][octave])
                series_add(series, (int64_t)column << from->shift, octave,
                           from->counts[column][octave]);
        }
    }
}
