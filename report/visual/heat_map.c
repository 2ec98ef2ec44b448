#include "report/visual/heat_map.h"

#include "base/text.h"

#include <math.h>

enum { MAX_COLUMNS = 128, ROW_HEIGHT = 13, AXIS_HEIGHT = 22, SHADES = 8, MAX_TICKS = 8 };

struct heat_map {
    int shift; /* as in a series */
    size_t columns;
    size_t least_octave; /* those below what the clock resolves are added to it */
    size_t first_octave, end_octave;
    int64_t fullest;
    int64_t counts[MAX_COLUMNS][OCTAVE_COUNT];
};

/* A series ends with its last span, but the map covers the whole run. */
static void choose_columns(struct heat_map *map, const struct series *series, int64_t run_ns)
{
    uint64_t last = MAX(series->columns, 1) - 1;
    last = MAX(last, (uint64_t)MAX(run_ns, 0) >> series->shift);
    for (map->shift = series->shift; last >= MAX_COLUMNS; last /= 2)
        map->shift++;
    map->columns = last + 1;
}

static void fill(struct heat_map *map, const struct series *series)
{
    map->first_octave = OCTAVE_COUNT;
    for (size_t column = 0; column < series->columns; column++) {
        for (size_t octave = 0; octave < OCTAVE_COUNT; octave++) {
            if (series->counts[column][octave] == 0)
                continue;
            size_t row = MAX(octave, map->least_octave);
            int64_t *count = &map->counts[column >> (map->shift - series->shift)][row];
            *count = capped_sum(*count, series->counts[column][octave]);
            map->fullest = MAX(map->fullest, *count);
            map->first_octave = MIN(map->first_octave, row);
            map->end_octave = MAX(map->end_octave, row + 1);
        }
    }
}

static int64_t darkest_count(const struct heat_map *map)
{
    return MAX(map->fullest, SHADES);
}

/* Logarithmic, so that one slow call shows beside a million quick ones. */
static int shade_of(const struct heat_map *map, int64_t count)
{
    return (int)lround((SHADES - 1) * log(count) / log(darkest_count(map)));
}

static double offset_ns(const struct heat_map *map, size_t column)
{
    return ldexp(column, map->shift);
}

/* Keeps a damaged saved run from overflowing. */
static struct short_text format_offset(double ns)
{
    return format_duration((int64_t)fmin(ns, 0x1p62));
}

static struct short_text format_low_bound(const struct heat_map *map, size_t octave)
{
    return format_duration(octave == map->least_octave ? 0 : octave_low_ns(octave));
}

static void write_cells(FILE *out, const struct heat_map *map)
{
    size_t rows = map->end_octave - map->first_octave;
    fprintf(out,
            "<svg viewBox=\"0 0 %zu %zu\" height=\"%zu\" preserveAspectRatio=\"none\">"
            "<rect class=\"ground\" width=\"100%%\" height=\"100%%\"/>\n",
            map->columns, rows, rows * ROW_HEIGHT);
    for (size_t column = 0; column < map->columns; column++) {
        for (size_t octave = map->first_octave; octave < map->end_octave; octave++) {
            int64_t count = map->counts[column][octave];
            if (count == 0)
                continue;
            fprintf(out,
                    "<path class=\"shade%d\" d=\"M%zu %zuh1v1h-1z\">"
                    "<title>At %s: %s took %s to %s</title></path>\n",
                    shade_of(map, count), column, map->end_octave - 1 - octave,
                    format_offset(offset_ns(map, column)).text, format_count(count).text,
                    format_low_bound(map, octave).text,
                    format_duration(octave_low_ns(octave + 1)).text);
        }
    }
    fputs("</svg>\n", out);
}

static void write_latency_axis(FILE *out, const struct heat_map *map)
{
    size_t step = map->end_octave - map->first_octave > 4 ? 2 : 1;
    for (size_t octave = map->first_octave; octave <= map->end_octave; octave += step)
        fprintf(out, "<text x=\"-8\" y=\"%zu\" text-anchor=\"end\">%s</text>",
                (map->end_octave - octave) * ROW_HEIGHT + 4, format_low_bound(map, octave).text);
}

/* 1, 2 or 5 times a power of ten. */
static double tick_step(double span)
{
    double least = span / MAX_TICKS, power = pow(10, floor(log10(least)));
    return power * (least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

static void write_time_axis(FILE *out, const struct heat_map *map, size_t top)
{
    double span = offset_ns(map, map->columns), step = tick_step(span);
    for (int tick = 1; tick * step < 0.98 * span; tick++) {
        double percent = 100 * tick * step / span;
        fprintf(out,
                "<line x1=\"%.2f%%\" x2=\"%.2f%%\" y1=\"%zu\" y2=\"%zu\"/>"
                "<text x=\"%.2f%%\" y=\"%zu\" text-anchor=\"middle\">%s</text>",
                percent, percent, top, top + 4, percent, top + 17, format_offset(tick * step).text);
    }
}

static void write_caption(FILE *out, const struct heat_map *map)
{
    fprintf(out,
            "<figcaption><span class=\"readout\">Latency upward, time into the run across, "
            "%s a column.</span><span class=\"scale\">1 ",
            format_offset(offset_ns(map, 1)).text);
    for (int shade = 0; shade < SHADES; shade++)
        fprintf(out, "<i class=\"shade%d\"></i>", shade);
    fprintf(out, " %s</span></figcaption>", format_count(darkest_count(map)).text);
}

void heat_map_write(FILE *out, const struct profile *profile, enum span_kind kind)
{
    const struct series *series = profile->series[kind];
    if (!series)
        return;
    AUTO_FREE struct heat_map *map = NEW(struct heat_map);
    choose_columns(map, series, profile->runs > 1 ? 0 : profile->duration_ns);
    const struct process_profile *typical = profile_typical_method(profile);
    if (kind == SPAN_SYSCALL && typical)
        map->least_octave = MAX(octave_of(typical->resolution_ns), 1) - 1;
    fill(map, series);
    if (map->fullest == 0)
        return;

    size_t height = (map->end_octave - map->first_octave) * ROW_HEIGHT;
    fprintf(out, "<figure class=\"heat\"><svg height=\"%zu\">", height + AXIS_HEIGHT);
    write_cells(out, map);
    write_latency_axis(out, map);
    write_time_axis(out, map, height);
    fputs("</svg>", out);
    write_caption(out, map);
    fputs("</figure>\n", out);
}
