/* Says why a report is empty. */
#include "report/sections/section.h"

static void write_no_events(const struct report *report, const struct section *section UNUSED)
{
    ARRAY_FOREACH (process, &report->profile->processes) {
        if ((*process)->rows.count)
            return;
    }
    page_gap(report->text);
    page_paragraph(report->text, STYLE_PLAIN, "",
                   "No calls or other events matched while tracing.");
}

const struct section no_events_section = {.write_text = write_no_events};
