/* The HTML page: a summary, and then the sections. */
#include "report/formats/formats.h"
#include "report/sections/section.h"
#include "report/visual/heat_map.h"
#include "report/visual/markup.h"

#include <inttypes.h>
#include <time.h>

enum { DEFAULT_ROWS = 100, SLOWEST_ROWS = 20, LINK_NAME_WIDTH = 40 };

static void write_section(const struct report *report, const struct section *section)
{
    struct html_page *page = report->html;
    struct query query = section_query(report, section);
    AUTO_TABLE struct table *table = section_table(report, section);
    text_list sentences = section->sentences ? section->sentences(report->profile) : (text_list){0};
    bool has_rows = table && table->rows.count;
    if ((table || section->sentences) && !has_rows && !sentences.count)
        return;
    html_begin_section(report, section);
    html_sentences(page->out, sentences);
    if (has_rows)
        html_table(page, table, query.keys ? &query : NULL, section->open_first);
    if (section->slowest_title) {
        heat_map_write(page->out, report->profile, query.kind);
        html_titled_table(page, section->slowest_title,
                          table_of_slowest(report->profile, query.kind, SLOWEST_ROWS));
    }
    fputs(HTML_SECTION_END, page->out);
}

static void write_link(const struct report *report, const struct section *section)
{
    FILE *out = report->html->out;
    AUTO_TABLE struct table *table = section_table(report, section);
    const struct table_row *row = table->rows.items;
    if (table->rows.count == 0 || row_cell(row, section->link.figure)->number <= 0)
        return;
    AUTO_FREE char *name = row_text(row, section->link.name);
    AUTO_FREE char *short_name = (*name == '/' ? cut_start : cut_end)(name, LINK_NAME_WIDTH);
    AUTO_FREE char *figure = row_text(row, section->link.figure);
    fprintf(out, "<a href=\"#%s\"><small>%s</small>", section->id, section->link.label);
    markup_element(out, "b", short_name);
    markup_element(out, "strong", figure);
    if (row->stats.histogram.count) {
        AUTO_FREE char *p50 = row_text(row, COL_P50), *p99 = row_text(row, COL_P99);
        AUTO_FREE char *spread = format_text("p50 %s, p99 %s", p50, p99);
        markup_element(out, "span", spread);
    }
    fputs("</a>\n", out);
}

static void write_layout(struct html_page *page, enum layout layout, size_t top)
{
    struct report report = {page->profile, page->options, layout, .top = top, .html = page};
    section_list sections = sections_of(&report);
    ARRAY_FOREACH (section, &sections) {
        if (layout == LAYOUT_HTML_TOP)
            write_link(&report, *section);
        else
            ((*section)->write_html ?: write_section)(&report, *section);
    }
    free(sections.items);
}

static void write_origin(struct html_page *page)
{
    const struct profile *profile = page->profile;
    fputs("<p class=\"origin\"><b>lattrace</b>", page->out);
    if (*profile->host)
        markup_element(page->out, "span", profile->host);
    time_t start = profile->start_unix_us / 1000000;
    struct tm local;
    char date[64];
    if (profile->start_unix_us != UNMEASURED && localtime_r(&start, &local) &&
        strftime(date, sizeof date, "%F %T %Z", &local))
        markup_element(page->out, "span", date);
    fputs("</p>\n", page->out);
}

static void write_time_shares(FILE *out, const struct profile *profile)
{
    AUTO_TABLE struct table *table = table_of_time(profile, &(struct scope){0});
    if (table->rows.count == 0)
        return;
    const struct table_row *row = table->rows.items;
    fputs("<figure class=\"time\"><div>", out);
    ARRAY_FOREACH (use, &table->columns) {
        if (row_cell(row, use->id)->number > 0)
            fprintf(out, "<i class=\"use-%s\" style=\"flex:%" PRId64 "\"></i>", use->name,
                    row_cell(row, use->id)->number);
    }
    fputs("</div><figcaption>Time of all threads", out);
    ARRAY_FOREACH (use, &table->columns) {
        if (row_cell(row, use->id)->number <= 0)
            continue;
        AUTO_FREE char *share = row_text(row, use->id);
        fprintf(out, "<span><i class=\"use-%s\"></i>%s ", use->name, use->title);
        markup_element(out, "b", share);
        fputs("</span>", out);
    }
    fputs("</figcaption></figure>\n", out);
}

static void write_summary(struct html_page *page, const char *headline)
{
    fputs("<header id=\"summary\">", page->out);
    write_origin(page);
    markup_element(page->out, "h1", headline);
    fputs("<div class=\"leaders\">", page->out);
    write_layout(page, LAYOUT_HTML_TOP, 1);
    fputs("</div>", page->out);
    write_time_shares(page->out, page->profile);
    html_sentences(page->out, summary_warnings(page->profile));
    fputs("</header>\n", page->out);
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
    write_summary(&page, headline);
    fputs("<nav><label><input type=\"checkbox\">All columns</label></nav>\n", out);
    write_layout(&page, LAYOUT_HTML, options->top ?: DEFAULT_ROWS);
    end_page(&page);
}
