/* Time by process and by thread. */
#include "report/sections/section.h"

static bool shows_processes(const struct report *report)
{
    return !report->text || report->profile->processes.count > 1;
}

static struct table *process_table(const struct report *report, struct query query)
{
    if (report->layout == LAYOUT_LIVE)
        return table_of_stats(report->profile, &query);
    return table_of_processes(report->profile, report->options, query.top);
}

const struct section processes_section = {
    .condition = shows_processes,
    .query = {.keys = KEY_PROCESS, .mostly = true},
    .table = process_table,
    .limit = LIMIT_PROCESSES,
    .id = "processes",
    .title = "Processes",
    .description = "Shares are of the time of all of a process's threads.",
    .tab = "processes",
};

const struct section threads_section = {.query = {.keys = KEY_THREAD, .mostly = true},
                                        .tab = "threads"};
const struct section names_section = {.query = {.keys = KEY_NAME, .mostly = true}, .tab = "names"};

/* With several processes, the overview has these shares in the table of processes. */
static bool shows_time(const struct report *report)
{
    return report->layout == LAYOUT_OVERVIEW ? report->profile->processes.count == 1
                                             : scope_is_not_a_thread(report);
}

static void write_time(const struct report *report, const struct section *section UNUSED)
{
    AUTO_FREE char *time = summary_time(report->profile, &report->scope);
    page_paragraph(report->text, STYLE_PLAIN, "time: ", time);
}

const struct section time_section = {.condition = shows_time, .write_text = write_time};
