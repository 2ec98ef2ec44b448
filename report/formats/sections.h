/* The parts of the text report. Each writes nothing if it has nothing to say. */
#pragma once

#include "report/views/views.h"
#include "report/visual/text_page.h"

/* How many lines each part may take. 0 is no limit. */
struct room {
    size_t syscalls, processes, targets, slowest, waiting, histogram, code, warnings;
};

struct text_report {
    struct page page;
    const struct profile *profile;
    const struct report_options *options;
    struct room room;
    struct scope scope; /* what the parts are about */
    bool detailed;      /* else it is the overview */
};

/* A query of the report's scope, with the classes and order that its options ask for. */
struct query report_query(const struct text_report *report, enum span_kind kind, unsigned keys,
                          size_t top);

/* Writes ITEMS, in the overview only as many as fit one line, and clears them. */
void write_list(struct text_report *report, const char *label, text_list *items);

/* The table of syscalls, and under it errors and idle time. Returns it for write_histograms. */
struct table *write_syscalls(struct text_report *report);
void write_histograms(struct text_report *report, const struct table *syscalls);
void write_titled_histogram(struct text_report *report, const char *title,
                            const struct table_row *row);
void write_targets(struct text_report *report);
void write_replies(struct text_report *report, bool with_histogram);
void write_in_flight(struct text_report *report);
void write_slowest(struct text_report *report);

void write_faults(struct text_report *report);
void write_wakeups(struct text_report *report);
void write_worst_wakeups(struct text_report *report);
void write_stacks(struct text_report *report);
void write_cpu(struct text_report *report);
