/* Finds a steady period in the times of a thread's worst wake-ups. */
#include "base/clock.h"
#include "report/views/rows.h"
#include "report/views/summary.h"

#include <math.h>
#include <string.h>

enum { MAX_TIMES = 64, FEWEST_GAPS = 3, FEWEST_LONG_GAPS = 12 };

/* How far from a whole number of periods a gap may be, and how many gaps must be that near. */
static const double TOLERANCE = 0.08;
static const double AGREEMENT = 0.8;

struct times {
    double us[MAX_TIMES];
    size_t count;
};

static int ascending(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

static bool same_thread(const struct outlier *left, const struct outlier *right)
{
    return left->tid == right->tid && strcmp(left->host, right->host) == 0;
}

/* The sorted gaps between wake-ups that were at least FRACTION times as late as PEAK. A burst
 * counts as one wake-up. */
static struct times gaps_between(const outlier_list *all, const struct outlier *peak,
                                 double fraction)
{
    struct times due = {0}, gaps = {0};
    ARRAY_FOREACH (outlier, all) {
        if (same_thread(outlier, peak) && outlier->unix_us >= 0 && due.count < MAX_TIMES &&
            (double)outlier->duration_ns >= fraction * (double)peak->duration_ns)
            due.us[due.count++] = (double)outlier->unix_us;
    }
    qsort(due.us, due.count, sizeof *due.us, ascending);
    double burst_us = 2 * (double)peak->duration_ns / NS_PER_US;
    for (size_t i = 1, start = 0; i < due.count; i++) {
        if (due.us[i] - due.us[i - 1] > burst_us) {
            gaps.us[gaps.count++] = due.us[i] - due.us[start];
            start = i;
        }
    }
    qsort(gaps.us, gaps.count, sizeof *gaps.us, ascending);
    return gaps;
}

/* Only the worst are kept, so a gap may span several periods. Returns 0 if GUESS does not fit. */
static double refined_period(const struct times *gaps, double guess)
{
    struct times fitting = {0};
    double sum = 0, periods = 0;
    size_t single = 0;
    for (size_t i = 0; i < gaps->count; i++) {
        double period = periods > 0 ? sum / periods : guess, multiple = round(gaps->us[i] / period);
        if (multiple < 1 || fabs(gaps->us[i] / period - multiple) > TOLERANCE)
            continue;
        sum += gaps->us[i];
        periods += multiple;
        fitting.us[fitting.count++] = gaps->us[i] / multiple;
        single += multiple == 1;
    }
    if ((double)fitting.count < AGREEMENT * (double)gaps->count ||
        (single < FEWEST_GAPS && fitting.count < FEWEST_LONG_GAPS))
        return 0;
    qsort(fitting.us, fitting.count, sizeof *fitting.us, ascending);
    return fitting.us[fitting.count / 2];
}

static double period_us(const outlier_list *all, const struct outlier *peak, double shortest_us)
{
    static const double fractions[] = {0.33, 0.5, 0.8};
    for (size_t attempt = 0; attempt < COUNT_OF(fractions); attempt++) {
        struct times gaps = gaps_between(all, peak, fractions[attempt]);
        for (size_t i = 0; i < gaps.count; i++) {
            double period = refined_period(&gaps, gaps.us[i]);
            if (period > shortest_us)
                return period;
        }
    }
    return 0;
}

/* Every wake-up recurs at the thread's own timer interval. So a period counts only if it is much
 * longer than that, and its wake-ups are much later than the median. Else this returns 0. */
static double notable_period_us(const struct profile *profile, const struct outlier *peak)
{
    struct stats stats = {0};
    struct row_filter filter = {ROW_WAKEUP, .scope.tid = peak->tid};
    for (struct row_cursor at = {profile, .filter = filter}; next_row(&at);)
        stats_merge(&stats, &at.row->stats);
    bool stands_out = peak->duration_ns / 6 > histogram_percentile(&stats.histogram, 0.5);
    double usual_interval_us =
        (double)profile->duration_ns / NS_PER_US / (double)MAX(stats.calls, 1);
    stats_clear(&stats);
    return stands_out ? period_us(&profile->slowest[SPAN_WAKEUP], peak, 3 * usual_interval_us) : 0;
}

text_list summary_periods(const struct profile *profile)
{
    const outlier_list *all = &profile->slowest[SPAN_WAKEUP];
    text_list sentences = {0};
    ARRAY_OF(const struct outlier *) found = {0};
    /* A few isolated wake-ups may be later than the periodic ones, so each is tried as the peak. */
    ARRAY_FOREACH (peak, all) {
        bool known = false;
        ARRAY_FOREACH (earlier, &found)
            known |= same_thread(*earlier, peak);
        double period = known ? 0 : notable_period_us(profile, peak);
        if (period <= 0)
            continue;
        ARRAY_PUSH(&found, peak);
        ARRAY_PUSH(&sentences,
                   format_text("%s %d wakes up to %s late at a steady period: every %s",
                               peak->thread, peak->tid, format_duration(peak->duration_ns).text,
                               format_duration(capped_integer(period * NS_PER_US)).text));
    }
    free(found.items);
    return sentences;
}
