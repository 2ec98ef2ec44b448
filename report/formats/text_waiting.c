/* STILL IN: the calls that had not returned at the end. */
#include "report/formats/sections.h"

#include <string.h>

static const struct cell *cell_at(const struct table *table, const struct table_row *row,
                                  const char *key)
{
    return &row->cells[table_column(table, key)];
}

static bool is_idle(const struct table *table, const struct table_row *row)
{
    return strcmp(cell_at(table, row, "class")->text, WAIT_CLASS_NAMES[WAIT_IDLE]) == 0;
}

static char *sentence_for(const struct table *table, const struct table_row *row)
{
    int64_t threads = cell_at(table, row, "threads")->number;
    int64_t elapsed_ns = cell_at(table, row, "elapsed_ns")->number;
    int64_t before_ns = cell_at(table, row, "slept_before_ns")->number;
    const char *holder = cell_at(table, row, "holder")->text;
    const char *stack = cell_at(table, row, "stack")->text;
    const char *up_to = threads > 1 ? "up to " : "";
    char *text = format_text("%s %d", cell_at(table, row, "thread")->text,
                             (int)cell_at(table, row, "tid")->number);
    if (threads > 1)
        append_item(&text, " ", "and %s more", format_count(threads - 1).text);
    append_item(&text, ": ", "%s", cell_at(table, row, "call")->text);
    if (elapsed_ns > 0)
        append_item(&text, " ", "for %s%s", up_to, format_duration(elapsed_ns).text);
    if (elapsed_ns > 0 && before_ns >= PASSING_NS)
        append_item(&text, ", ", "and about %s before", format_duration(before_ns).text);
    if (elapsed_ns <= 0 && before_ns > 0)
        append_item(&text, " ", "for %s%s", *up_to ? up_to : "about ",
                    format_duration(before_ns).text);
    if (is_idle(table, row))
        append_item(&text, " ", "(idle)");
    if (holder)
        append_item(&text, "; ", "%s", holder);
    if (stack)
        append_item(&text, "; ", "from %s", stack);
    return text;
}

static bool is_stuck(const struct table *table, const struct table_row *row)
{
    int64_t waited_ns = MAX(cell_at(table, row, "elapsed_ns")->number,
                            cell_at(table, row, "slept_before_ns")->number);
    return !is_idle(table, row) && (waited_ns >= PASSING_NS || cell_at(table, row, "holder")->text);
}

/* "4 idle in futex for up to 2.01 s" for each syscall, of the rows from FIRST on. */
static text_list summarize(const struct table *table, size_t first)
{
    text_list items = {0};
    AUTO_FREE bool *counted = allocated(calloc(table->rows.count + 1, sizeof(bool)));
    for (size_t i = first; i < table->rows.count; i++) {
        const struct table_row *row = &table->rows.items[i];
        int64_t threads = 0, longest_ns = 0;
        if (counted[i])
            continue;
        for (size_t j = i; j < table->rows.count; j++) {
            const struct table_row *like = &table->rows.items[j];
            if (strcmp(like->scope.operation, row->scope.operation) != 0 ||
                is_idle(table, like) != is_idle(table, row))
                continue;
            counted[j] = true;
            threads += cell_at(table, like, "threads")->number;
            longest_ns = MAX(longest_ns, cell_at(table, like, "elapsed_ns")->number);
        }
        char *item = format_text("%s %s%s", format_count(threads).text,
                                 is_idle(table, row) ? "idle in " : "in ", row->scope.operation);
        if (longest_ns > 0)
            append_item(&item, " ", "for %s%s", threads > 1 ? "up to " : "",
                        format_duration(longest_ns).text);
        ARRAY_PUSH(&items, item);
    }
    return items;
}

static bool any_call_returned(const struct profile *profile)
{
    AUTO_TABLE struct table *all = table_of_stats(profile, &(struct query){.untimed = true});
    return all->rows.count > 0 && all->rows.items[0].stats.calls > 0;
}

void write_in_flight(struct text_report *report)
{
    AUTO_TABLE struct table *table = table_of_in_flight(report->profile, CLASSES_ALL);
    if (table->rows.count == 0)
        return;
    /* Where a program has better things to show, those that are not stuck share a line. */
    bool only_stuck = !report->detailed && any_call_returned(report->profile);
    const char *label = "STILL IN  ";
    size_t shown = 0;
    page_gap(&report->page);
    for (; shown < MIN(table->rows.count, report->room.waiting ?: SIZE_MAX); shown++) {
        const struct table_row *row = &table->rows.items[shown];
        if (only_stuck && !is_stuck(table, row))
            break;
        AUTO_FREE char *sentence = sentence_for(table, row);
        page_paragraph(&report->page, INK_PLAIN, label, sentence);
        label = "          ";
    }
    text_list others = summarize(table, shown);
    write_list(report, label, &others);
}
