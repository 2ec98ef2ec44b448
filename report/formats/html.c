/* The page's sections, in the order that a reader asks for them. */
#include "report/formats/formats.h"
#include "report/formats/html_summary.h"
#include "report/views/summary.h"
#include "report/visual/flame.h"
#include "report/visual/heat_map.h"
#include "report/visual/html_table.h"
#include "report/visual/markup.h"
#include "report/visual/stuck.h"

enum { DEFAULT_ROWS = 100, SLOWEST_ROWS = 20 };

static size_t rows_wanted(struct html_page *page)
{
    return page->options->top ? page->options->top : DEFAULT_ROWS;
}

static void begin_section(struct html_page *page, const char *id, const char *title,
                          const char *explanation)
{
    fprintf(page->out, "<section id=\"%s\"><header><h2>%s</h2><p>%s</p></header>\n", id, title,
            explanation);
}

static void end_section(struct html_page *page)
{
    fputs("</section>\n", page->out);
}

/* Frees TABLE. */
static void write_titled_table(struct html_page *page, const char *title, struct table *table)
{
    if (table->rows.count) {
        markup_element(page->out, "h3", title);
        html_table(page, table);
    }
    table_free(table);
}

static struct table *run_query(struct html_page *page, struct query query)
{
    query.sort = page->options->sort;
    query.top = rows_wanted(page);
    return table_of_stats(page->profile, &query);
}

static void write_comparison(struct html_page *page)
{
    const struct profile *baseline = page->options->baseline;
    if (!baseline)
        return;
    AUTO_TABLE struct table *changes =
        table_of_changes(page->profile, page->options, rows_wanted(page));
    AUTO_TABLE struct table *run = table_of_run_changes(page->profile, baseline);
    AUTO_FREE char *headline = summary_headline(baseline);
    begin_section(page, "baseline", "Before and after",
                  "The baseline's figures, each beside this run's. The change is in total time.");
    markup_element(page->out, "p class=\"baseline\"", headline);
    html_sentences(page->out, summary_warnings(baseline));
    if (changes->rows.count)
        html_table(page, changes);
    html_table(page, run);
    end_section(page);
}

static void write_in_flight(struct html_page *page)
{
    AUTO_TABLE struct table *table = table_of_in_flight(page->profile, CLASSES_ALL);
    if (table->rows.count == 0)
        return;
    begin_section(page, "in-flight", "Still in", "Calls that had not returned when the run ended.");
    html_table(page, table);
    end_section(page);
}

struct stats_section {
    const char *id, *title, *explanation;
    struct query query;
    bool open_first;
    const char *slowest_title; /* if set, the heat map and the slowest spans follow */
};

static void write_stats(struct html_page *page, struct stats_section section)
{
    const struct query *query = &section.query;
    AUTO_TABLE struct table *table = run_query(page, *query);
    if (table->rows.count == 0)
        return;
    begin_section(page, section.id, section.title, section.explanation);
    if (query->kind == SPAN_WAKEUP)
        html_sentences(page->out, summary_periods(page->profile));
    html_table_of_stats(page, table, query->kind, query->classes, section.open_first);
    if (section.slowest_title) {
        heat_map_write(page->out, page->profile, query->kind);
        write_titled_table(page, section.slowest_title,
                           table_of_slowest(page->profile, query->kind, SLOWEST_ROWS));
    }
    end_section(page);
}

static void write_syscalls(struct html_page *page)
{
    enum grouping by = page->options->by;
    struct stats_section section = {
        .id = "syscalls",
        .title = "Syscalls",
        .explanation = "Where the time went. Click a row for its histogram, files and processes.",
        .query = {.keys = by == BY_DEFAULT ? KEY_OPERATION : export_keys(SPAN_SYSCALL, by),
                  .classes = ranked_classes(page),
                  .mostly = true},
        .open_first = true,
    };
    write_stats(page, section);
}

static void write_timeline(struct html_page *page)
{
    if (!page->profile->series[SPAN_SYSCALL])
        return;
    begin_section(page, "timeline", "Over time",
                  "Syscalls by when they returned and how long they took, less idle waiting.");
    heat_map_write(page->out, page->profile, SPAN_SYSCALL);
    write_titled_table(page, "Slowest calls",
                       table_of_slowest(page->profile, SPAN_SYSCALL, SLOWEST_ROWS));
    end_section(page);
}

static void write_processes(struct html_page *page)
{
    AUTO_TABLE struct table *table =
        table_of_processes(page->profile, page->options, rows_wanted(page));
    if (table->rows.count == 0)
        return;
    begin_section(page, "processes", "Processes",
                  "Shares are of the time of all of a process's threads.");
    html_table_of_stats(page, table, SPAN_SYSCALL, ranked_classes(page), false);
    end_section(page);
}

static void write_targets(struct html_page *page)
{
    write_stats(page,
                (struct stats_section){
                    .id = "targets",
                    .title = "Files and peers",
                    .explanation = "The time in syscalls, by what they were made on.",
                    .query = {.keys = KEY_TARGET, .classes = ranked_classes(page), .mostly = true},
                });
}

static void write_idle(struct html_page *page)
{
    if (page->options->rank_idle)
        return;
    write_stats(page,
                (struct stats_section){
                    .id = "idle",
                    .title = "Idle",
                    .explanation =
                        "Waiting for work. It is ranked apart, so that it does not bury the work.",
                    .query = {.keys = KEY_OPERATION, .classes = CLASSES_IDLE, .mostly = true},
                });
}

static const struct stats_section replies = {
    .id = "replies",
    .title = "Replies",
    .explanation = "How long each peer took, from a request written to the first data read.",
    .query = {.kind = SPAN_REPLY, .keys = KEY_TARGET},
    .open_first = true,
    .slowest_title = "Slowest replies",
};

static const struct stats_section faults = {
    .id = "faults",
    .title = "Major faults",
    .explanation = "Waits for a page to be read in, by the file behind it.",
    .query = {.kind = SPAN_FAULT, .keys = KEY_TARGET},
    .open_first = true,
    .slowest_title = "Slowest faults",
};

static const struct stats_section wakeups = {
    .id = "wakeups",
    .title = "Wake-ups",
    .explanation = "How late each thread ran, past the deadline that it asked for.",
    .query = {.kind = SPAN_WAKEUP, .keys = KEY_THREAD},
    .open_first = true,
    .slowest_title = "Worst wake-ups",
};

static void write_stacks(struct html_page *page)
{
    stack_set_list sets = stack_sets_new(page->profile, page->options);
    ARRAY_FOREACH (set, &sets) {
        if (set->query.kind == ROW_STACK)
            begin_section(page, "stacks", "Stacks", "The code that made the syscalls.");
        else
            begin_section(page, "cpu", "CPU",
                          "The code that was running when threads were sampled.");
        fputs("<div class=\"stacks\">", page->out);
        flame_write(page->out, set);
        fputs("</div>", page->out);
        if (set->query.kind == ROW_SAMPLE && page->profile->processes.count > 1)
            write_titled_table(page, "By process",
                               table_of_sampled(page->profile, rows_wanted(page)));
        write_titled_table(page, "By library",
                           table_of_code(page->profile, &set->query, true, rows_wanted(page)));
        write_titled_table(page, "By function",
                           table_of_code(page->profile, &set->query, false, rows_wanted(page)));
        end_section(page);
    }
    stack_sets_free(&sets);
}

static void begin_page(FILE *out, const char *headline)
{
    fputs("<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
          "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
          "img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
          "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
          "<link rel=\"icon\" href=\"data:,\">\n",
          out);
    markup_element(out, "title", headline);
    fprintf(out, "\n<style>\n%s%s</style></head>\n<body><main>\n", page_css, flame_css);
}

static void end_page(struct html_page *page)
{
    AUTO_FREE char *footer = copy_text(PACKAGE_STRING);
    AUTO_FREE char *clock = summary_clock(page->profile), *legend = marks_legend(page->marks);
    if (clock)
        append_item(&footer, "; ", "%s", clock);
    if (legend)
        append_item(&footer, "; ", "%s", legend);
    markup_element(page->out, "footer", footer);
    fprintf(page->out, "</main>\n<script>\n%s</script>\n<script>\n%s</script>\n</body></html>\n",
            page_js, flame_js);
}

void write_html(FILE *out, const struct profile *profile, const struct report_options *options)
{
    struct html_page page = {.out = out, .profile = profile, .options = options};
    AUTO_FREE char *headline = summary_headline(profile);
    begin_page(out, headline);
    html_summary(&page, headline);
    fputs("<nav><label><input type=\"checkbox\">All columns</label></nav>\n", out);
    write_comparison(&page);
    bool stuck = has_stuck_call(profile);
    if (stuck)
        write_in_flight(&page);
    write_syscalls(&page);
    write_timeline(&page);
    write_stats(&page, replies);
    write_stats(&page, faults);
    write_stats(&page, wakeups);
    write_stacks(&page);
    write_processes(&page);
    write_targets(&page);
    write_idle(&page);
    if (!stuck)
        write_in_flight(&page);
    end_page(&page);
}
