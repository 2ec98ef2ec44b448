/* The sections of the report, which the text report, the HTML page and the live view all walk. To
 * add one, define its struct section in a new file, and give it a line in sections.def. */
#pragma once

#include "report/views/summary.h"
#include "report/visual/html_table.h"
#include "report/visual/text_page.h"

enum layout {
    LAYOUT_OVERVIEW,     /* the default text report, which is fitted to one screen */
    LAYOUT_EXTRAS,       /* what options add under it */
    LAYOUT_DETAILS,      /* each group of --by */
    LAYOUT_BY_TARGET,    /* --by target */
    LAYOUT_AFTER_GROUPS, /* once, after either of those two */
    LAYOUT_NOW,
    LAYOUT_BASELINE,
    LAYOUT_HTML_TOP, /* the links at the top of the page */
    LAYOUT_HTML,
    LAYOUT_LIVE, /* the tabs */
    LAYOUT_COUNT
};

/* The limits on lines that the text report sets, in formats/text.c. */
enum limit {
    LIMIT_NONE,
    LIMIT_SYSCALLS,
    LIMIT_PROCESSES,
    LIMIT_TARGETS,
    LIMIT_SLOWEST,
    LIMIT_IN_FLIGHT,
    LIMIT_HISTOGRAM,
    LIMIT_CODE,
    LIMIT_WARNINGS,
    LIMIT_COUNT
};

struct report {
    const struct profile *profile;
    const struct report_options *options;
    enum layout layout;
    struct scope scope;         /* the group, in LAYOUT_DETAILS */
    size_t limits[LIMIT_COUNT]; /* for text; 0 is no limit */
    bool is_trial;              /* the text is written only to count its lines */
    size_t top;                 /* the limit on rows for HTML and the live view */
    struct text_page *text;     /* NULL in the other formats */
    struct html_page *html;     /* likewise */
};

/* Every member is optional, unless a layout that has the section shows it. A section whose table
 * and sentences are empty is left out. */
struct section {
    bool (*condition)(const struct report *report);
    bool (*is_urgent)(const struct report *report);

    /* With keys, it gives a table of stats, whose rows can be opened. */
    struct query query;
    /* Makes the table in place of table_of_stats. QUERY comes from section_query. */
    struct table *(*table)(const struct report *report, struct query query);
    text_list (*sentences)(const struct profile *profile);

    /* Text. Rows have histograms under -H, and the first has one if the section is urgent. */
    enum limit limit;
    const enum column_id *columns; /* NULL shows all */
    char *(*histogram_title)(const struct scope *row);

    /* HTML. */
    const char *id, *title, *description;
    bool open_first;
    const char *slowest_title; /* adds the heat map and the slowest spans of the query's kind */
    struct {
        const char *label;
        enum column_id name, figure;
        enum sort_key sort;
    } link; /* shows the first row at the top of the page */

    /* The live view offers the tab once the run has rows of that kind. */
    const char *tab;
    enum row_kind rows;

    /* These replace the format's own writer, for a section that the members above cannot describe.
     */
    void (*write_text)(const struct report *report, const struct section *section);
    void (*write_html)(const struct report *report, const struct section *section);
};

#define SECTION(name, ...) extern const struct section name##_section;
#include "report/sections/sections.def"
#undef SECTION

typedef ARRAY_OF(const struct section *) section_list;

/* Those of REPORT's layout whose condition holds, in order. The caller frees the items. */
section_list sections_of(const struct report *report);
/* SECTION's query, with the scope, classes, order and limit that REPORT asks for. */
struct query section_query(const struct report *report, const struct section *section);
/* NULL if the section has no table. */
struct table *section_table(const struct report *report, const struct section *section);

/* A condition, for sections whose rows are not kept by thread. */
bool scope_is_not_a_thread(const struct report *report);
/* The caller ends it with HTML_SECTION_END. */
void html_begin_section(const struct report *report, const struct section *section);
#define HTML_SECTION_END "</section>\n"
