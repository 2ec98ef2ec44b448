#pragma once

#include "report/views/views.h"

#include <stdio.h>

struct html_page {
    FILE *out;
    const struct profile *profile;
    const struct report_options *options;
    unsigned marks; /* that its tables have shown */
};

static inline enum class_filter ranked_classes(const struct html_page *page)
{
    return page->options->rank_idle ? CLASSES_ALL : CLASSES_RANKED;
}

void html_table(struct html_page *page, const struct table *table);

/* The same, for a table whose rows have scopes and sum spans of that KIND and CLASSES. Each opens
 * to its histogram and breakdown; the first is open already if OPEN_FIRST. */
void html_table_of_stats(struct html_page *page, const struct table *table, enum span_kind kind,
                         enum class_filter classes, bool open_first);
