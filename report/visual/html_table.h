#pragma once

#include "report/views/views.h"

#include <stdio.h>

struct html_page {
    FILE *out;
    const struct profile *profile;
    const struct report_options *options;
    unsigned marks; /* the MARK_ flags of the cells written so far */
};

/* If TABLE came from a QUERY, each row opens to its histogram and breakdown, and the first is open
 * already if OPEN_FIRST. QUERY may be NULL. */
void html_table(struct html_page *page, const struct table *table, const struct query *query,
                bool open_first);

/* Writes nothing if TABLE is empty. Frees TABLE. */
void html_titled_table(struct html_page *page, const char *title, struct table *table);
