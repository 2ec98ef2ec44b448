/* The text report: which parts it has, and how much room each gets. */
#include "report/formats/formats.h"
#include "report/formats/sections.h"
#include "report/views/summary.h"

#include <string.h>

enum {
    SCREEN_LINES = 40,
    GROUPS_DETAILED = 20,
    CHANGES_SHOWN = 25,
    ROOM_STEPS = 15,
    NARROWEST_PAGE = 60
};

/* The overview gets as much of the way from the least to the most as fits a screen.
 * Each is: syscalls, processes, targets, slowest, waiting, histogram, code, warnings. */
static const struct room LEAST_ROOM = {6, 4, 2, 1, 2, 6, 10, 3};
static const struct room MOST_ROOM = {16, 12, 6, 5, 6, 16, 10, 6};
static const struct room USUAL_ROOM = {10, 6, 4, 3, 4, 0, 10, 6};
static const struct room DETAILED_ROOM = {12, 0, 5, 10, 0, 0, 10, 0};
static const struct room WHOLE_ROOM = {0, 0, 30, 10, 0, 0, 30, 0};

static void write_notes(struct text_report *report)
{
    struct page *page = &report->page;
    text_list warnings = summary_warnings(report->profile);
    size_t shown = MIN(warnings.count, report->room.warnings ?: SIZE_MAX);
    page_gap(page);
    for (size_t i = 0; i < shown; i++) {
        if (i + 1 == shown && shown < warnings.count)
            append_item(&warnings.items[i], " ", "(--by all has %zu more)", warnings.count - shown);
        page_paragraph(page, INK_WARNING, "note: ", warnings.items[i]);
    }
    text_list_clear(&warnings);
    AUTO_FREE char *footer =
        profile_has(report->profile, ROW_SYSCALL) ? summary_clock(report->profile) : NULL;
    AUTO_FREE char *legend = marks_legend(page->marks);
    if (legend)
        append_item(&footer, "; ", "%s", legend);
    page_paragraph(page, INK_FAINT, "", footer);
}

static void write_time(struct text_report *report)
{
    AUTO_FREE char *time = summary_time(report->profile, &report->scope);
    page_paragraph(&report->page, INK_PLAIN, "time: ", time);
}

static void write_processes(struct text_report *report)
{
    if (report->profile->processes.count < 2)
        return;
    AUTO_TABLE struct table *table =
        table_of_processes(report->profile, report->options, report->room.processes);
    page_gap(&report->page);
    page_table(&report->page, table, NULL);
}

static bool has_rows(const struct profile *profile)
{
    ARRAY_FOREACH (process, &profile->processes) {
        if ((*process)->rows.count)
            return true;
    }
    return false;
}

/* An event loop's calls are all fast even when its peers are slow. */
static bool waits_on_peers(const struct text_report *report)
{
    enum { DWARFS = 10 };
    int64_t totals[SPAN_REPLY + 1];
    for (int kind = SPAN_SYSCALL; kind <= SPAN_REPLY; kind++) {
        struct query query = report_query(report, kind, 0, 0);
        query.untimed = true;
        AUTO_TABLE struct table *table = table_of_stats(report->profile, &query);
        totals[kind] = table->rows.count ? table->rows.items[0].stats.total_ns : 0;
    }
    return totals[SPAN_REPLY] / DWARFS > totals[SPAN_SYSCALL];
}

static void write_overview(struct text_report *report)
{
    if (report->profile->processes.count == 1)
        write_time(report);
    if (!has_rows(report->profile)) {
        page_gap(&report->page);
        page_paragraph(&report->page, INK_PLAIN, "",
                       "No calls or other events matched while tracing.");
    }
    bool peers_lead = waits_on_peers(report);
    if (peers_lead)
        write_replies(report, true);
    AUTO_TABLE struct table *syscalls = write_syscalls(report);
    if (!peers_lead)
        write_replies(report, false);
    write_in_flight(report);
    write_histograms(report, syscalls);
    write_processes(report);
    write_slowest(report);
}

/* These are asked for, so they do not have to share the screen. */
static void write_beyond_syscalls(struct text_report *report)
{
    write_stacks(report);
    write_faults(report);
    write_wakeups(report);
    if (!report->detailed)
        write_worst_wakeups(report);
    write_cpu(report);
}

static char *title_of(const struct profile *profile, const struct scope *scope)
{
    const struct process_profile *process = scope->process;
    if (!process)
        return format_text(scope->host ? "host %s" : "processes named %s",
                           !scope->host   ? scope->name
                           : *scope->host ? scope->host
                                          : "unknown");
    char *title = NULL;
    if (scope->thread)
        append_item(&title, "", scope->tid ? "thread %s %d of" : "threads %s of", scope->thread,
                    scope->tid);
    append_item(&title, " ", process->pid ? "%s, pid %d" : "%s",
                scope->thread ? process->name : process->title, process->pid);
    if (!*profile->host && *process->host)
        append_item(&title, " ", "on %s", process->host);
    return title;
}

static void write_details(struct text_report *report)
{
    if (!report->scope.thread)
        write_time(report);
    AUTO_TABLE struct table *syscalls = write_syscalls(report);
    write_targets(report);
    write_replies(report, false);
    write_histograms(report, syscalls);
    write_beyond_syscalls(report);
}

/* The kind of span that most groups will have. */
static enum span_kind leading_kind(const struct profile *profile)
{
    if (profile_has(profile, ROW_SYSCALL))
        return SPAN_SYSCALL;
    return profile_has(profile, ROW_WAKEUP) ? SPAN_WAKEUP : SPAN_FAULT;
}

static struct table *table_of_groups(const struct text_report *report)
{
    const struct report_options *options = report->options;
    if (options->by == BY_PROCESS)
        return table_of_processes(report->profile, options, options->top);
    struct query query = report_query(report, leading_kind(report->profile),
                                      grouping_keys(options->by), options->top);
    query.mostly = true;
    return table_of_stats(report->profile, &query);
}

static void write_groups(struct text_report *report)
{
    AUTO_TABLE struct table *groups = table_of_groups(report);
    if (groups->rows.count == 0)
        write_details(report);
    page_gap(&report->page);
    if (groups->rows.count > 1)
        page_table(&report->page, groups,
                   report->options->by == BY_PROCESS
                       ? NULL
                       : "host pid tid thread process calls errors total_ns idle_ns cpu_ns p99_ns "
                         "mostly");
    for (size_t i = 0; i < groups->rows.count && !groups->rows.items[i].rest; i++) {
        page_gap(&report->page);
        if (i == (report->options->top ?: GROUPS_DETAILED)) {
            page_paragraph(&report->page, INK_FAINT, "", "Use --top N for details of more.");
            break;
        }
        report->scope = groups->rows.items[i].scope;
        AUTO_FREE char *title = title_of(report->profile, &report->scope);
        page_paragraph(&report->page, INK_HEADING, "== ", title);
        write_details(report);
    }
    report->scope = (struct scope){0};
}

static void write_grouped(struct text_report *report)
{
    if (report->options->by == BY_TARGET) {
        write_targets(report);
        write_replies(report, false);
        write_faults(report);
    } else if (report->options->by == BY_ALL) {
        write_details(report);
    } else {
        write_groups(report);
    }
    write_worst_wakeups(report);
    write_in_flight(report);
    write_slowest(report);
}

static void write_changes(struct text_report *report)
{
    const struct report_options *options = report->options;
    AUTO_FREE char *headline = summary_headline(options->baseline);
    page_paragraph(&report->page, INK_PLAIN, "baseline: ", headline);
    AUTO_TABLE struct table *calls =
        table_of_changes(report->profile, options, options->top ?: CHANGES_SHOWN);
    page_gap(&report->page);
    if (calls->rows.count)
        page_table(&report->page, calls, NULL);
    AUTO_TABLE struct table *run = table_of_run_changes(report->profile, options->baseline);
    page_gap(&report->page);
    page_table(&report->page, run, NULL);
    page_gap(&report->page);
    page_paragraph(&report->page, INK_FAINT, "",
                   "Each figure is the baseline's, then NOW. CHANGE is in total time; noise: no "
                   "more than two like runs differ by; <clock: too small to measure");
    text_list warnings = summary_warnings(options->baseline);
    ARRAY_FOREACH (warning, &warnings)
        page_paragraph(&report->page, INK_WARNING, "baseline: ", *warning);
    text_list_clear(&warnings);
}

static void write_headline(struct text_report *report)
{
    AUTO_FREE char *headline = summary_headline(report->profile);
    page_paragraph(&report->page, INK_HEADING, "", headline);
}

static struct room with_top(struct room room, size_t top)
{
    if (top)
        room.syscalls = room.processes = room.targets = room.code = top;
    return room;
}

static size_t lines_of_overview(struct text_report trial)
{
    AUTO_FREE char *text = NULL;
    size_t size;
    trial.page.out = allocated(open_memstream(&text, &size));
    write_headline(&trial);
    write_overview(&trial);
    write_notes(&trial);
    fclose(trial.page.out);
    return trial.page.lines;
}

static struct room room_at(size_t step)
{
#define PART_WAY(part) \
    .part = LEAST_ROOM.part + (MOST_ROOM.part - LEAST_ROOM.part) * step / ROOM_STEPS
    return (struct room){PART_WAY(syscalls), PART_WAY(processes), PART_WAY(targets),
                         PART_WAY(slowest),  PART_WAY(waiting),   PART_WAY(histogram),
                         PART_WAY(code),     PART_WAY(warnings)};
#undef PART_WAY
}

static struct room room_for_overview(struct text_report trial)
{
    const struct report_options *options = trial.options;
    if (options->all_histograms || options->histogram_calls || options->top)
        return with_top(USUAL_ROOM, options->top);
    size_t fits = 0;
    for (size_t most = ROOM_STEPS; fits < most;) {
        size_t step = (fits + most + 1) / 2;
        trial.room = room_at(step);
        if (lines_of_overview(trial) <= SCREEN_LINES)
            fits = step;
        else
            most = step - 1;
    }
    return room_at(fits);
}

void write_text(FILE *out, const struct profile *profile, const struct report_options *options)
{
    bool one_group = options->by == BY_ALL || options->by == BY_TARGET;
    struct text_report report = {
        .page = {.out = out,
                 .width = MIN(MAX(options->width ?: PAGE_WIDTH, NARROWEST_PAGE), PAGE_WIDTH),
                 .colour = options->colour},
        .profile = profile,
        .options = options,
        .room = with_top(one_group ? WHOLE_ROOM : DETAILED_ROOM, options->top),
        .detailed = options->by != BY_DEFAULT,
    };
    bool is_snapshot = summary_is_snapshot(profile);
    if (!report.detailed && !options->baseline && !is_snapshot)
        report.room = room_for_overview(report);
    write_headline(&report);
    if (is_snapshot) {
        report.room.waiting = options->top;
        write_in_flight(&report);
    } else if (options->baseline) {
        write_changes(&report);
    } else if (report.detailed) {
        write_grouped(&report);
    } else {
        write_overview(&report);
        write_beyond_syscalls(&report);
    }
    write_notes(&report);
}
