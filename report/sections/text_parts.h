/* What the text writers of sections share. */
#pragma once

#include "report/sections/section.h"

static inline bool is_detailed(const struct report *report)
{
    return report->options->by != BY_DEFAULT;
}

/* A blank line, HEADING unless it is NULL, and TABLE. Writes nothing and returns false if TABLE is
 * NULL or empty. */
bool show_table(const struct report *report, const char *heading, const struct table *table,
                const enum column_id *columns);
/* Writes ITEMS, in the overview only as many as fit one line, and clears them. */
void show_list(const struct report *report, const char *label, text_list items);
/* Writes a highlighted paragraph for each of SENTENCES, and clears them. */
void show_warnings(const struct report *report, const char *label, text_list sentences);

/* For the first COUNT rows of TABLE, or for all under -H. */
void show_histograms(const struct report *report, const struct table *table, size_t count,
                     char *(*title)(const struct scope *row));
/* For the first row of TABLE that has one or for all under -H, and for those of --histogram=SET. */
void show_call_histograms(const struct report *report, const struct table *table);

/* COL_PARTIAL if a row has only partial calls, whose time would otherwise seem to come from no
 * calls. Else COL_NONE. */
enum column_id partial_column(const struct table *table);
