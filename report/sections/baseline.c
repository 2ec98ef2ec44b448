/* The comparison with --baseline. */
#include "report/sections/text_parts.h"
#include "report/visual/markup.h"

enum { CHANGES_SHOWN = 25 };

static bool has_baseline(const struct report *report)
{
    return report->options->baseline;
}

static void write_changes_as_text(const struct report *report, const struct section *section UNUSED)
{
    const struct report_options *options = report->options;
    AUTO_FREE char *headline = summary_headline(options->baseline);
    AUTO_TABLE struct table *calls =
        table_of_changes(report->profile, options, options->top ?: CHANGES_SHOWN);
    AUTO_TABLE struct table *run = table_of_run_changes(report->profile, options->baseline);
    page_paragraph(report->text, STYLE_PLAIN, "baseline: ", headline);
    show_table(report, NULL, calls, NULL);
    show_table(report, NULL, run, NULL);
    page_gap(report->text);
    page_paragraph(report->text, STYLE_FAINT, "",
                   "Each figure is the baseline's, then NOW. CHANGE is in total time; noise: no "
                   "more than two like runs differ by; <clock: too small to measure");
    show_warnings(report, "baseline: ", summary_warnings(options->baseline));
}

static void write_changes_as_html(const struct report *report, const struct section *section)
{
    const struct profile *baseline = report->options->baseline;
    AUTO_FREE char *headline = summary_headline(baseline);
    AUTO_TABLE struct table *calls =
        table_of_changes(report->profile, report->options, report->top);
    AUTO_TABLE struct table *run = table_of_run_changes(report->profile, baseline);
    html_begin_section(report, section);
    markup_element(report->html->out, "p class=\"baseline\"", headline);
    html_sentences(report->html->out, summary_warnings(baseline));
    if (calls->rows.count)
        html_table(report->html, calls, NULL, false);
    html_table(report->html, run, NULL, false);
    fputs(HTML_SECTION_END, report->html->out);
}

const struct section baseline_section = {
    .condition = has_baseline,
    .id = "baseline",
    .title = "Before and after",
    .description = "The baseline's figures, each beside this run's. The change is in total time.",
    .write_text = write_changes_as_text,
    .write_html = write_changes_as_html,
};
