/* Tables, histograms and paragraphs laid out as lines of a fixed width. */
#pragma once

#include "report/views/table.h"

#include <stdio.h>

enum { PAGE_WIDTH = 100 };

enum text_style { STYLE_PLAIN, STYLE_HEADING, STYLE_FAINT, STYLE_WARNING, STYLE_BAR };

struct text_page {
    FILE *out;
    size_t width;
    bool colour;
    size_t lines;   /* written so far */
    unsigned marks; /* the MARK_ flags of the cells written so far */
    bool needs_gap;
};

/* Asks for a blank line, if more follows. */
void page_gap(struct text_page *page);
/* Wraps TEXT beside LABEL, which may be "". Does nothing if TEXT is NULL. */
void page_paragraph(struct text_page *page, enum text_style style, const char *label,
                    const char *text);

/* A heading, then a line for each row. It shows those of COLUMNS that TABLE has, or all if that is
 * NULL. Blank columns are left out, then details, and then text is cut, until it fits. */
void page_table(struct text_page *page, const struct table *table, const enum column_id *columns);

/* A line for each octave. Past MAX_LINES, unless that is 0, neighbours are joined. */
void page_histogram(struct text_page *page, const struct stats *stats, int64_t resolution_ns,
                    size_t max_lines);
