/* STILL IN: the calls that had not returned at the end. */
#include "report/sections/text_parts.h"
#include "report/views/rows.h"

#include <string.h>

static bool is_idle(const struct table_row *row)
{
    return strcmp(row_cell(row, COL_CLASS)->text, WAIT_CLASS_NAMES[WAIT_IDLE]) == 0;
}

static char *sentence_for(const struct table_row *row)
{
    int64_t threads = row_cell(row, COL_THREADS)->number;
    int64_t elapsed_ns = row_cell(row, COL_ELAPSED)->number;
    int64_t before_ns = row_cell(row, COL_SLEPT_BEFORE)->number;
    const char *holder = row_cell(row, COL_HOLDER)->text;
    const char *stack = row_cell(row, COL_STACK)->text;
    const char *up_to = threads > 1 ? "up to " : "";
    char *text =
        format_text("%s %d", row_cell(row, COL_THREAD)->text, (int)row_cell(row, COL_TID)->number);
    if (threads > 1)
        append_item(&text, " ", "and %s more", format_count(threads - 1).text);
    append_item(&text, ": ", "%s", row_cell(row, COL_CALL)->text);
    if (elapsed_ns > 0)
        append_item(&text, " ", "for %s%s", up_to, format_duration(elapsed_ns).text);
    if (elapsed_ns > 0 && before_ns >= STUCK_AFTER_NS)
        append_item(&text, ", ", "and about %s before", format_duration(before_ns).text);
    if (elapsed_ns <= 0 && before_ns > 0)
        append_item(&text, " ", "for %s%s", *up_to ? up_to : "about ",
                    format_duration(before_ns).text);
    if (is_idle(row))
        append_item(&text, " ", "(idle)");
    if (holder)
        append_item(&text, "; ", "%s", holder);
    if (stack)
        append_item(&text, "; ", "from %s", stack);
    return text;
}

static bool is_stuck(const struct table_row *row)
{
    int64_t waited_ns =
        MAX(row_cell(row, COL_ELAPSED)->number, row_cell(row, COL_SLEPT_BEFORE)->number);
    return !is_idle(row) && (waited_ns >= STUCK_AFTER_NS || row_cell(row, COL_HOLDER)->text);
}

/* "4 idle in futex for up to 2.01 s" for each syscall, of the rows from FIRST on. */
static text_list summarize(const struct table *table, size_t first)
{
    struct ranking waits = {0}; /* the weight is threads, and the self weight the longest wait */
    for (size_t i = first; i < table->rows.count; i++) {
        const struct table_row *row = &table->rows.items[i];
        AUTO_FREE char *name =
            format_text("%sin %s", is_idle(row) ? "idle " : "", row->scope.operation);
        struct ranked_name *wait = ranking_add(&waits, name, row_cell(row, COL_THREADS)->number);
        wait->self_weight = MAX(wait->self_weight, row_cell(row, COL_ELAPSED)->number);
    }
    text_list items = {0};
    ARRAY_FOREACH (wait, &waits.entries) {
        char *item = format_text("%s %s", format_count((*wait)->weight).text, (*wait)->name);
        if ((*wait)->self_weight > 0)
            append_item(&item, " ", "for %s%s", (*wait)->weight > 1 ? "up to " : "",
                        format_duration((*wait)->self_weight).text);
        ARRAY_PUSH(&items, item);
    }
    ranking_clear(&waits);
    return items;
}

static void write_in_flight(const struct report *report, const struct section *section)
{
    AUTO_TABLE struct table *table = section_table(report, section);
    if (table->rows.count == 0)
        return;
    /* In an overview that has completed calls to show, calls that are not stuck share a line. */
    bool only_stuck = !is_detailed(report) &&
                      sum_rows(report->profile, (struct row_filter){.kind = ROW_SYSCALL}).calls > 0;
    const char *label = "STILL IN  ";
    size_t shown = 0;
    page_gap(report->text);
    for (; shown < MIN(table->rows.count, report->limits[section->limit] ?: SIZE_MAX); shown++) {
        const struct table_row *row = &table->rows.items[shown];
        if (only_stuck && !is_stuck(row))
            break;
        AUTO_FREE char *sentence = sentence_for(row);
        page_paragraph(report->text, STYLE_PLAIN, label, sentence);
        label = "          ";
    }
    show_list(report, label, summarize(table, shown));
}

static struct table *in_flight_table(const struct report *report, struct query query UNUSED)
{
    return table_of_in_flight(report->profile, CLASSES_ALL);
}

static bool leads_the_page(const struct report *report)
{
    return report->layout == LAYOUT_HTML && has_stuck_call(report->profile);
}

const struct section in_flight_section = {
    .is_urgent = leads_the_page,
    .table = in_flight_table,
    .limit = LIMIT_IN_FLIGHT,
    .id = "in-flight",
    .title = "Still in",
    .description = "Calls that had not returned when the run ended.",
    .tab = "in flight",
    .write_text = write_in_flight,
};
