/* The parts of the text report about time outside syscalls, and about code. */
#include "report/formats/sections.h"
#include "report/views/summary.h"

#include <string.h>

enum { WORST_WAKEUPS = 5 };

static void write_heading(struct text_report *report, const char *heading)
{
    page_gap(&report->page);
    page_paragraph(&report->page, INK_HEADING, "", heading);
}

static char *process_label(const struct process_profile *process)
{
    return process->pid ? format_text("%s %d", process->name, process->pid)
                        : copy_text(process->title);
}

static void write_fault_histograms(struct text_report *report, const struct table *table,
                                   size_t count)
{
    for (size_t i = 0; i < MIN(table->rows.count, count) && !table->rows.items[i].rest; i++) {
        const struct table_row *row = &table->rows.items[i];
        AUTO_FREE char *label =
            row->scope.target ? copy_text(row->scope.target) : process_label(row->scope.process);
        AUTO_FREE char *title =
            format_text("major faults %s %s", row->scope.target ? "in" : "of", label);
        write_titled_histogram(report, title, row);
    }
}

void write_faults(struct text_report *report)
{
    if (report->scope.thread)
        return;
    struct query query = report_query(report, SPAN_FAULT, KEY_TARGET, report->room.code);
    AUTO_TABLE struct table *files = table_of_stats(report->profile, &query);
    if (files->rows.count == 0)
        return;
    page_gap(&report->page);
    page_table(&report->page, files, "target calls total_ns mean_ns p50_ns p99_ns max_ns");
    query.keys = KEY_PROCESS;
    AUTO_TABLE struct table *processes = table_of_stats(report->profile, &query);
    page_gap(&report->page);
    page_table(&report->page, processes, "host pid calls total_ns mean_ns p99_ns max_ns process");
    bool all = report->options->all_histograms;
    write_fault_histograms(report, processes, all ? SIZE_MAX : 1);
    write_fault_histograms(report, files, all ? SIZE_MAX : files->rows.count > 1);
}

void write_wakeups(struct text_report *report)
{
    struct query query = report_query(report, SPAN_WAKEUP, KEY_THREAD, report->room.code);
    if (query.sort == SORT_TIME)
        query.sort = SORT_MAX;
    AUTO_TABLE struct table *table = table_of_stats(report->profile, &query);
    if (table->rows.count == 0)
        return;
    write_heading(report, "Lateness past the deadline that each thread asked for");
    page_table(&report->page, table, "host pid tid thread calls mean_ns p50_ns p99_ns max_ns");
    ARRAY_FOREACH (row, &table->rows) {
        if (row->rest || (row > table->rows.items && !report->options->all_histograms))
            break;
        AUTO_FREE char *title = format_text("lateness of %s %d", row->scope.thread, row->scope.tid);
        write_titled_histogram(report, title, row);
    }
}

void write_worst_wakeups(struct text_report *report)
{
    AUTO_TABLE struct table *table =
        table_of_slowest(report->profile, SPAN_WAKEUP, MIN(report->room.code, WORST_WAKEUPS));
    if (table->rows.count == 0)
        return;
    page_gap(&report->page);
    page_noted_table(
        &report->page, table,
        "duration_ns unix_us host tid thread cpu policy timer_slack_ns timer_wait_ns cpu_wait_ns",
        "suspects");
    text_list periods = summary_periods(report->profile);
    ARRAY_FOREACH (period, &periods)
        page_paragraph(&report->page, INK_WARNING, "", *period);
    text_list_clear(&periods);
}

static bool write_code(struct text_report *report, const struct stack_query *query,
                       const char *heading)
{
    size_t functions = report->room.code, libraries = report->options->top ?: functions / 2 + 1;
    AUTO_TABLE struct table *by_library = table_of_code(report->profile, query, true, libraries);
    if (by_library->rows.count == 0)
        return false;
    AUTO_TABLE struct table *by_function = table_of_code(report->profile, query, false, functions);
    write_heading(report, heading);
    page_table(&report->page, by_library, NULL);
    page_gap(&report->page);
    page_table(&report->page, by_function, NULL);
    return true;
}

void write_stacks(struct text_report *report)
{
    if (report->scope.thread)
        return;
    struct stack_query query = {ROW_STACK, report->scope,
                                report_query(report, SPAN_SYSCALL, 0, 0).classes};
    if (!write_code(report, &query, "Time in syscalls, by the code that made them")) {
        query.classes = CLASSES_ALL;
        if (!write_code(report, &query, "Idle time, by the code that waited"))
            return;
    }
    AUTO_TABLE struct table *stacks =
        table_of_stacks(report->profile, &query, report->room.slowest);
    page_gap(&report->page);
    ARRAY_FOREACH (row, &stacks->rows) {
        AUTO_FREE char *total = cell_text(stacks->columns.items[0], &row->cells[0]);
        AUTO_FREE char *label = format_text("%7s  ", total);
        AUTO_FREE char *chain = copy_text(row->cells[1].text);
        if (row->cells[2].text)
            append_item(&chain, " < ", "%s", row->cells[2].text);
        page_paragraph(&report->page, INK_PLAIN, label, chain);
    }
}

static void write_cpu_by_process(struct text_report *report)
{
    AUTO_TABLE struct table *table = table_of_sampled(report->profile, report->room.code);
    if (table->rows.count < 2)
        return;
    page_gap(&report->page);
    page_table(&report->page, table, NULL);
}

void write_cpu(struct text_report *report)
{
    if (report->scope.thread)
        return;
    struct stack_query query = {ROW_SAMPLE, report->scope, CLASSES_ALL};
    AUTO_FREE char *heading = summary_samples(report->profile, &report->scope);
    if (write_code(report, &query, heading) && !report->detailed)
        write_cpu_by_process(report);
}
