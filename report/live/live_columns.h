#pragma once

#include "report/views/table.h"

/* Makes TABLE fit to be redrawn every interval: its counts become rates, unless INTERVAL_NS is 0,
 * and its columns keep their places. Returns the keys to show, as page_table takes them. */
const char *live_columns(struct table *table, int64_t interval_ns);
