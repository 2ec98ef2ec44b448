/* The text report: which layouts it has, and how many lines each section gets. */
#include "report/formats/formats.h"
#include "report/sections/text_parts.h"

enum { SCREEN_LINES = 40, GROUPS_DETAILED = 20, FITTING_STEPS = 15, NARROWEST_PAGE = 60 };

/* 0 is no limit. */
static const struct {
    size_t least, most; /* the overview gets as near to the most as fits a screen */
    size_t unfitted;    /* the overview under --top, -H or --histogram */
    size_t group;       /* each group of --by */
    size_t only_group;  /* --by all and --by target */
    bool follows_top;
} LIMITS[LIMIT_COUNT] = {
    [LIMIT_SYSCALLS] = {6, 16, 10, 12, 0, true}, [LIMIT_PROCESSES] = {4, 12, 6, 0, 0, true},
    [LIMIT_TARGETS] = {2, 6, 4, 5, 30, true},    [LIMIT_SLOWEST] = {1, 5, 3, 10, 10, false},
    [LIMIT_IN_FLIGHT] = {2, 6, 4, 0, 0, false},  [LIMIT_HISTOGRAM] = {6, 16, 0, 0, 0, false},
    [LIMIT_CODE] = {10, 10, 10, 10, 30, true},   [LIMIT_WARNINGS] = {3, 6, 6, 0, 0, false},
};

static void write_section(const struct report *report, const struct section *section)
{
    AUTO_TABLE struct table *table = section_table(report, section);
    bool has_table = show_table(report, NULL, table, section->columns);
    if (has_table && section->histogram_title)
        show_histograms(report, table, section->is_urgent && section->is_urgent(report),
                        section->histogram_title);
    if (section->sentences)
        show_warnings(report, "", section->sentences(report->profile));
}

static void write_layout(struct report report, enum layout layout)
{
    report.layout = layout;
    section_list sections = sections_of(&report);
    ARRAY_FOREACH (section, &sections)
        ((*section)->write_text ?: write_section)(&report, *section);
    free(sections.items);
}

static void write_headline(const struct report *report)
{
    AUTO_FREE char *headline = summary_headline(report->profile);
    page_paragraph(report->text, STYLE_HEADING, "", headline);
}

static void write_notes(const struct report *report)
{
    struct text_page *page = report->text;
    text_list warnings = summary_warnings(report->profile);
    size_t shown = MIN(warnings.count, report->limits[LIMIT_WARNINGS] ?: SIZE_MAX);
    page_gap(page);
    for (size_t i = 0; i < shown; i++) {
        if (i + 1 == shown && shown < warnings.count)
            append_item(&warnings.items[i], " ", "(--by all has %zu more)", warnings.count - shown);
        page_paragraph(page, STYLE_WARNING, "note: ", warnings.items[i]);
    }
    text_list_clear(&warnings);
    AUTO_FREE char *footer =
        profile_has(report->profile, ROW_SYSCALL) ? summary_clock(report->profile) : NULL;
    AUTO_FREE char *legend = marks_legend(page->marks);
    if (legend)
        append_item(&footer, "; ", "%s", legend);
    page_paragraph(page, STYLE_FAINT, "", footer);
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

/* The kind of span by which groups are ranked. */
static enum span_kind leading_kind(const struct profile *profile)
{
    if (profile_has(profile, ROW_SYSCALL))
        return SPAN_SYSCALL;
    return profile_has(profile, ROW_WAKEUP) ? SPAN_WAKEUP : SPAN_FAULT;
}

static struct table *table_of_groups(const struct profile *profile,
                                     const struct report_options *options)
{
    if (options->by == BY_PROCESS)
        return table_of_processes(profile, options, options->top);
    struct query query = {
        leading_kind(profile), grouping_keys(options->by), .classes = ranked_classes(options),
        .sort = options->sort, .top = options->top,        .mostly = true};
    return table_of_stats(profile, &query);
}

static void write_groups(struct report report)
{
    const enum column_id *columns =
        COLUMN_LIST(COL_HOST, COL_PID, COL_TID, COL_THREAD, COL_PROCESS, COL_CALLS, COL_ERRORS,
                    COL_TOTAL, COL_IDLE, COL_CPU, COL_P99, COL_MOSTLY_IN);
    AUTO_TABLE struct table *groups = table_of_groups(report.profile, report.options);
    if (groups->rows.count == 0)
        write_layout(report, LAYOUT_DETAILS);
    if (groups->rows.count > 1)
        show_table(&report, NULL, groups, report.options->by == BY_PROCESS ? NULL : columns);
    for (size_t i = 0; i < groups->rows.count && !groups->rows.items[i].rest; i++) {
        page_gap(report.text);
        if (i == (report.options->top ?: GROUPS_DETAILED)) {
            page_paragraph(report.text, STYLE_FAINT, "", "Use --top N for details of more.");
            break;
        }
        report.scope = groups->rows.items[i].scope;
        AUTO_FREE char *title = title_of(report.profile, &report.scope);
        page_paragraph(report.text, STYLE_HEADING, "== ", title);
        write_layout(report, LAYOUT_DETAILS);
    }
}

static void set_limits(struct report *report, bool is_overview)
{
    const struct report_options *options = report->options;
    bool one_group = options->by == BY_ALL || options->by == BY_TARGET;
    for (int i = 0; i < LIMIT_COUNT; i++)
        report->limits[i] = options->top && LIMITS[i].follows_top ? options->top
                            : is_overview                         ? LIMITS[i].unfitted
                            : one_group                           ? LIMITS[i].only_group
                                                                  : LIMITS[i].group;
}

static void set_fitted_limits(struct report *report, size_t step)
{
    for (int i = 0; i < LIMIT_COUNT; i++)
        report->limits[i] =
            LIMITS[i].least + (LIMITS[i].most - LIMITS[i].least) * step / FITTING_STEPS;
}

static bool overview_fits(struct report trial, size_t step)
{
    AUTO_FREE char *text = NULL;
    size_t size;
    struct text_page page = {.out = allocated(open_memstream(&text, &size)),
                             .width = trial.text->width};
    trial.text = &page;
    trial.is_trial = true;
    set_fitted_limits(&trial, step);
    write_headline(&trial);
    write_layout(trial, LAYOUT_OVERVIEW);
    write_notes(&trial);
    fclose(page.out);
    return page.lines <= SCREEN_LINES;
}

static void fit_overview(struct report *report)
{
    size_t fits = 0;
    for (size_t most = FITTING_STEPS; fits < most;) {
        size_t step = (fits + most + 1) / 2;
        if (overview_fits(*report, step))
            fits = step;
        else
            most = step - 1;
    }
    set_fitted_limits(report, fits);
}

void write_text(FILE *out, const struct profile *profile, const struct report_options *options)
{
    struct text_page page = {.out = out,
                             .width =
                                 MIN(MAX(options->width ?: PAGE_WIDTH, NARROWEST_PAGE), PAGE_WIDTH),
                             .colour = options->colour};
    struct report report = {.profile = profile, .options = options, .text = &page};
    set_limits(&report, false);
    write_headline(&report);
    if (has_only_calls_in_flight(profile)) {
        report.limits[LIMIT_IN_FLIGHT] = options->top;
        write_layout(report, LAYOUT_NOW);
    } else if (options->baseline) {
        write_layout(report, LAYOUT_BASELINE);
    } else if (options->by == BY_DEFAULT) {
        if (options->all_histograms || options->histogram_calls || options->top)
            set_limits(&report, true);
        else
            fit_overview(&report);
        write_layout(report, LAYOUT_OVERVIEW);
        write_layout(report, LAYOUT_EXTRAS);
    } else {
        if (options->by == BY_TARGET || options->by == BY_ALL)
            write_layout(report, options->by == BY_ALL ? LAYOUT_DETAILS : LAYOUT_BY_TARGET);
        else
            write_groups(report);
        write_layout(report, LAYOUT_AFTER_GROUPS);
    }
    write_notes(&report);
}
