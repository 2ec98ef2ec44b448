/* Tables, histograms and paragraphs laid out as lines of a fixed width. */
#pragma once

#include "report/views/table.h"

#include <stdio.h>

enum { PAGE_WIDTH = 100 };

enum ink { INK_PLAIN, INK_HEADING, INK_FAINT, INK_WARNING, INK_BAR };

struct page {
    FILE *out;
    size_t width;
    bool colour;
    size_t lines;   /* written so far */
    unsigned marks; /* that its tables have shown */
    bool needs_gap;
};

/* Asks for a blank line, if more follows. */
void page_gap(struct page *page);
/* Wraps TEXT beside LABEL, which may be "". Does nothing if TEXT is NULL. */
void page_paragraph(struct page *page, enum ink ink, const char *label, const char *text);

/* A heading, then exactly one line a row. KEYS names the columns, with spaces between; NULL is all.
 * Blank columns are left out, then details, and then text is cut, until it fits. */
void page_table(struct page *page, const struct table *table, const char *keys);

/* The same, with the text of the column NOTE_KEY wrapped under each row. */
void page_noted_table(struct page *page, const struct table *table, const char *keys,
                      const char *note_key);

/* A line for each octave. Past MAX_LINES, unless that is 0, neighbours are joined. */
void page_histogram(struct page *page, const struct stats *stats, int64_t resolution_ns,
                    size_t max_lines);
