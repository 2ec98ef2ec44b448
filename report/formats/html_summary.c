#include "report/formats/html_summary.h"

#include "report/views/summary.h"
#include "report/visual/markup.h"

#include <inttypes.h>
#include <time.h>

enum { NAME_WIDTH = 40 };

/* The first row of a table, as a link to the section that has the rest. */
struct leader {
    const char *section;
    const char *label;
    const char *name_key, *figure_key;
};

static const struct {
    struct leader leader;
    struct query query;
} stats_leaders[] = {
    {{"syscalls", "Most time in", "name", "total_ns"}, {.keys = KEY_OPERATION}},
    {{"targets", "Most time on", "target", "total_ns"}, {.keys = KEY_TARGET}},
    {{"replies", "Most waiting for replies from", "target", "total_ns"},
     {.kind = SPAN_REPLY, .keys = KEY_TARGET}},
    {{"faults", "Most time in faults on", "target", "total_ns"},
     {.kind = SPAN_FAULT, .keys = KEY_TARGET}},
    {{"wakeups", "Worst late wake-up", "thread", "max_ns"},
     {.kind = SPAN_WAKEUP, .keys = KEY_THREAD, .sort = SORT_MAX}},
};

void html_sentences(FILE *out, text_list sentences)
{
    if (sentences.count) {
        fputs("<ul class=\"notes\">", out);
        ARRAY_FOREACH (sentence, &sentences)
            markup_element(out, "li", *sentence);
        fputs("</ul>\n", out);
    }
    text_list_clear(&sentences);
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

static char *first_cell_text(const struct table *table, const char *key)
{
    int index = table_column(table, key);
    return cell_text(table->columns.items[index], &table->rows.items[0].cells[index]);
}

static void write_leader(FILE *out, const struct leader *leader, const struct table *table)
{
    const struct table_row *row = table->rows.items;
    if (table->rows.count == 0 || row->cells[table_column(table, leader->figure_key)].number <= 0)
        return;
    AUTO_FREE char *name = first_cell_text(table, leader->name_key);
    AUTO_FREE char *short_name = (*name == '/' ? cut_start : cut_end)(name, NAME_WIDTH);
    AUTO_FREE char *figure = first_cell_text(table, leader->figure_key);
    fprintf(out, "<a href=\"#%s\"><small>%s</small>", leader->section, leader->label);
    markup_element(out, "b", short_name);
    markup_element(out, "strong", figure);
    if (row->stats.histogram.count) {
        AUTO_FREE char *median = first_cell_text(table, "p50_ns");
        AUTO_FREE char *tail = first_cell_text(table, "p99_ns");
        AUTO_FREE char *spread = format_text("p50 %s, p99 %s", median, tail);
        markup_element(out, "span", spread);
    }
    fputs("</a>\n", out);
}

static void write_leaders(struct html_page *page)
{
    fputs("<div class=\"leaders\">", page->out);
    for (size_t i = 0; i < COUNT_OF(stats_leaders); i++) {
        struct query query = stats_leaders[i].query;
        query.classes = ranked_classes(page);
        query.top = 1;
        AUTO_TABLE struct table *table = table_of_stats(page->profile, &query);
        write_leader(page->out, &stats_leaders[i].leader, table);
    }
    AUTO_TABLE struct table *code =
        table_of_code(page->profile, &(struct stack_query){.kind = ROW_SAMPLE}, false, 1);
    write_leader(page->out, &(struct leader){"cpu", "Most CPU in", "function", "self_ns"}, code);
    fputs("</div>", page->out);
}

static void write_time_account(struct html_page *page)
{
    FILE *out = page->out;
    AUTO_TABLE struct table *table = table_of_time(page->profile, &(struct scope){0});
    if (table->rows.count == 0)
        return;
    const struct cell *shares = table->rows.items[0].cells;
    fputs("<figure class=\"time\"><div>", out);
    for (size_t i = 0; i < table->columns.count; i++) {
        if (shares[i].number > 0)
            fprintf(out, "<i class=\"use-%s\" style=\"flex:%" PRId64 "\"></i>",
                    table->columns.items[i]->key, shares[i].number);
    }
    fputs("</div><figcaption>Time of all threads", out);
    for (size_t i = 0; i < table->columns.count; i++) {
        const struct column *use = table->columns.items[i];
        if (shares[i].number <= 0)
            continue;
        AUTO_FREE char *share = cell_text(use, &shares[i]);
        fprintf(out, "<span><i class=\"use-%s\"></i>%s ", use->key, use->title);
        markup_element(out, "b", share);
        fputs("</span>", out);
    }
    fputs("</figcaption></figure>\n", out);
}

void html_summary(struct html_page *page, const char *headline)
{
    fputs("<header id=\"summary\">", page->out);
    write_origin(page);
    markup_element(page->out, "h1", headline);
    write_leaders(page);
    write_time_account(page);
    html_sentences(page->out, summary_warnings(page->profile));
    fputs("</header>\n", page->out);
}
