/* Time by the code that spent it: the stacks of -k, and the samples of --cpu. */
#include "report/sections/text_parts.h"
#include "report/visual/flame.h"

static bool show_code(const struct report *report, struct row_filter filter, const char *heading)
{
    size_t functions = report->limits[LIMIT_CODE];
    size_t libraries = report->options->top ?: functions / 2 + 1;
    AUTO_TABLE struct table *by_library = table_of_code(report->profile, filter, true, libraries);
    AUTO_TABLE struct table *by_function = table_of_code(report->profile, filter, false, functions);
    return show_table(report, heading, by_library, NULL) &&
           show_table(report, NULL, by_function, NULL);
}

static void write_stacks(const struct report *report, const struct section *section UNUSED)
{
    struct row_filter filter = {ROW_STACK, report->scope, ranked_classes(report->options)};
    if (!show_code(report, filter, "Time in syscalls, by the code that made them")) {
        filter.classes = CLASSES_ALL;
        if (!show_code(report, filter, "Idle time, by the code that waited"))
            return;
    }
    AUTO_TABLE struct table *stacks =
        table_of_stacks(report->profile, filter, report->limits[LIMIT_SLOWEST]);
    page_gap(report->text);
    ARRAY_FOREACH (row, &stacks->rows) {
        AUTO_FREE char *total = row_text(row, COL_TOTAL), *chain = row_text(row, COL_SYSCALL);
        if (row_cell(row, COL_STACK)->text)
            append_item(&chain, " < ", "%s", row_cell(row, COL_STACK)->text);
        page_paragraph(report->text, STYLE_PLAIN, short_text("%7s  ", total).text, chain);
    }
}

static void write_cpu(const struct report *report, const struct section *section UNUSED)
{
    AUTO_FREE char *heading = summary_samples(report->profile, &report->scope);
    struct row_filter filter = {ROW_SAMPLE, report->scope, CLASSES_ALL};
    if (!show_code(report, filter, heading) || is_detailed(report))
        return;
    AUTO_TABLE struct table *table = table_of_sampled(report->profile, report->limits[LIMIT_CODE]);
    if (table->rows.count > 1)
        show_table(report, NULL, table, NULL);
}

static void write_flame_graph(const struct report *report, const struct section *section)
{
    const struct profile *profile = report->profile;
    struct html_page *page = report->html;
    struct stack_set set = stack_set_new(profile, report->options, section->rows);
    if (set.root->total_ns > 0) {
        html_begin_section(report, section);
        fputs("<div class=\"stacks\">", page->out);
        flame_write(page->out, &set);
        fputs("</div>", page->out);
        if (section->rows == ROW_SAMPLE && profile->processes.count > 1)
            html_titled_table(page, "By process", table_of_sampled(profile, report->top));
        html_titled_table(page, "By library",
                          table_of_code(profile, set.filter, true, report->top));
        html_titled_table(page, "By function",
                          table_of_code(profile, set.filter, false, report->top));
        fputs(HTML_SECTION_END, page->out);
    }
    stack_tree_free(set.root);
}

const struct section stacks_section = {
    .condition = scope_is_not_a_thread,
    .id = "stacks",
    .title = "Stacks",
    .description = "The code that made the syscalls.",
    .rows = ROW_STACK,
    .write_text = write_stacks,
    .write_html = write_flame_graph,
};

static struct table *function_table(const struct report *report, struct query query)
{
    return table_of_code(report->profile, (struct row_filter){.kind = ROW_SAMPLE}, false,
                         query.top);
}

const struct section cpu_section = {
    .condition = scope_is_not_a_thread,
    .table = function_table,
    .id = "cpu",
    .title = "CPU",
    .description = "The code that was running when threads were sampled.",
    .link = {"Most CPU in", COL_FUNCTION, COL_SELF, SORT_TIME},
    .tab = "cpu",
    .rows = ROW_SAMPLE,
    .write_text = write_cpu,
    .write_html = write_flame_graph,
};
