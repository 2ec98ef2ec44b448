#include "report/live/live_columns.h"

#include "base/clock.h"

#include <math.h>
#include <string.h>

/* Titles are as wide as the widest usual figure, and a 0 is shown, so that nothing jumps about. */
static const struct column steady_columns[] = {
    {"errors", "ERRORS", .type = COLUMN_COUNT},
    {"total_ns", "  TOTAL", .type = COLUMN_DURATION},
    {"cpu_ns", "   CPU", COLUMN_DURATION, .detail = true},
    {"p50_ns", "   P50", .type = COLUMN_DURATION},
    {"p99_ns", "   P99", .type = COLUMN_DURATION},
    {"max_ns", "    MAX", COLUMN_DURATION, .detail = true},
};

static const struct column call_rate = {"calls", "CALLS/S", .type = COLUMN_RATE},
                           other_rate = {"calls", "PER SEC", .type = COLUMN_RATE},
                           error_rate = {"errors", "ERR/S", .type = COLUMN_RATE},
                           byte_rate = {"bytes", " BYTES/S", COLUMN_BYTES, .detail = true,
                                        .hides_zero = true};

static void show_as_rate(struct table *table, const struct column *rate, int64_t interval_ns)
{
    int index = table_column(table, rate->key);
    table->columns.items[index] = rate;
    double scale = (rate->type == COLUMN_RATE ? 1000.0 : 1.0) * NS_PER_S / interval_ns;
    ARRAY_FOREACH (row, &table->rows) {
        if (row->cells[index].number != UNMEASURED)
            row->cells[index].number = llround(row->cells[index].number * scale);
    }
}

const char *live_columns(struct table *table, int64_t interval_ns)
{
    bool is_of_stats = table_column(table, "p50_ns") >= 0;
    if (!is_of_stats)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(steady_columns); i++)
        table->columns.items[table_column(table, steady_columns[i].key)] = &steady_columns[i];
    if (interval_ns > 0) {
        const char *counted = table->columns.items[table_column(table, "calls")]->title;
        show_as_rate(table, strcmp(counted, "CALLS") == 0 ? &call_rate : &other_rate, interval_ns);
        show_as_rate(table, &error_rate, interval_ns);
        show_as_rate(table, &byte_rate, interval_ns);
    }
    return "pid tid thread process name target calls errors total_ns p50_ns p99_ns max_ns cpu_ns "
           "bytes mostly";
}
