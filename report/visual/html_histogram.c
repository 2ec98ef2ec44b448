#include "report/visual/html_histogram.h"

#include "base/text.h"

#include <math.h>

enum { SMALL_BAR_PITCH = 5, SMALL_BAR_WIDTH = 4, SMALL_HEIGHT = 18 };

static void write_bar(FILE *out, const struct histogram *histogram, const struct octaves *octaves,
                      size_t octave)
{
    int64_t count = octaves->counts[octave];
    fprintf(out, "<span>%s &ndash; %s</span><span>%s</span><span>",
            format_duration(octave_low_ns(octave)).text,
            format_duration(octave_low_ns(octave + 1)).text, format_count(count).text);
    if (count)
        fprintf(out, "<i style=\"width:%.1f%%\"></i>", 100.0 * count / octaves->tallest);
    fputs("</span><span>", out);
    if (octave == octave_of(histogram_percentile(histogram, 0.5)))
        fputs("p50 ", out);
    if (octave == octave_of(histogram_percentile(histogram, 0.99)))
        fputs("p99", out);
    fputs("</span>", out);
}

void html_histogram(FILE *out, const struct histogram *histogram, int64_t resolution_ns)
{
    if (histogram->count == 0)
        return;
    struct octaves octaves = histogram_octaves(histogram);
    fputs("<ol class=\"histogram\">", out);
    for (size_t octave = octaves.first; octave < octaves.end; octave++) {
        bool unresolved = octave_low_ns(octave + 1) <= resolution_ns;
        fputs(unresolved ? "<li class=\"unresolved\" title=\"Below the clock's resolution\">"
                         : "<li>",
              out);
        write_bar(out, histogram, &octaves, octave);
        fputs("</li>", out);
    }
    fputs("</ol>\n", out);
}

void html_small_histogram(FILE *out, const struct histogram *histogram, size_t first, size_t end)
{
    if (histogram->count == 0)
        return;
    struct octaves octaves = histogram_octaves(histogram);
    fprintf(out, "<svg viewBox=\"0 0 %zu %d\" preserveAspectRatio=\"none\"><path d=\"",
            (end - first) * SMALL_BAR_PITCH, SMALL_HEIGHT);
    for (size_t octave = octaves.first; octave < octaves.end; octave++) {
        int height = (int)ceil((double)SMALL_HEIGHT * octaves.counts[octave] / octaves.tallest);
        if (height)
            fprintf(out, "M%zu %dv-%dh%dv%dz", (octave - first) * SMALL_BAR_PITCH, SMALL_HEIGHT,
                    height, SMALL_BAR_WIDTH, height);
    }
    fputs("\"/></svg>", out);
}
