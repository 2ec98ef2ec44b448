#include "report/views/table.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct table *table_new(const struct column *columns, size_t count)
{
    struct table *table = NEW(struct table);
    for (size_t i = 0; i < count; i++)
        ARRAY_PUSH(&table->columns, &columns[i]);
    return table;
}

struct table_row *table_add_row(struct table *table)
{
    struct cell *cells = allocated(calloc(table->columns.count + 1, sizeof *cells));
    for (size_t i = 0; i < table->columns.count; i++)
        cells[i].number = UNMEASURED;
    ARRAY_PUSH(&table->rows, (struct table_row){.cells = cells});
    return &table->rows.items[table->rows.count - 1];
}

void table_row_clear(const struct table *table, struct table_row *row)
{
    for (size_t i = 0; row->cells && i < table->columns.count; i++)
        free(row->cells[i].text);
    free(row->cells);
    stats_clear(&row->stats);
}

void table_free(struct table *table)
{
    if (!table)
        return;
    ARRAY_FOREACH (row, &table->rows)
        table_row_clear(table, row);
    free(table->rows.items);
    free(table->columns.items);
    free(table);
}

void table_free_at_scope_end(struct table **table)
{
    table_free(*table);
}

bool column_is_text(const struct column *column)
{
    return column->type == COLUMN_TEXT || column->type == COLUMN_PATH;
}

int table_column(const struct table *table, const char *key)
{
    for (size_t i = 0; i < table->columns.count; i++) {
        if (strcmp(table->columns.items[i]->key, key) == 0)
            return (int)i;
    }
    return -1;
}

bool table_column_is_blank(const struct table *table, size_t column)
{
    ARRAY_FOREACH (row, &table->rows) {
        const struct cell *cell = &row->cells[column];
        if ((cell->text && *cell->text) || cell->number >= table->columns.items[column]->hides_zero)
            return false;
    }
    return true;
}

static struct short_text number_text(enum column_type type, int64_t number)
{
    struct short_text plain = {""};
    switch (type) {
    case COLUMN_ID:
        snprintf(plain.text, sizeof plain.text, "%" PRId64, number);
        return plain;
    case COLUMN_RATE:
        if (number == 0 || number >= 9950)
            return format_count(capped_sum(number, 500) / 1000);
        snprintf(plain.text, sizeof plain.text, "%.1f", (double)number / 1000);
        return plain;
    case COLUMN_DURATION:
        return format_duration(number);
    case COLUMN_BYTES:
        return format_bytes(number);
    case COLUMN_SHARE:
        if (number > 0 && number < WHOLE_SHARE / 100)
            return (struct short_text){"<1%"};
        return format_share((double)number / WHOLE_SHARE);
    case COLUMN_TIME_OF_DAY:
        return format_time_of_day(number);
    default:
        return format_count(number);
    }
}

char *cell_text(const struct column *column, const struct cell *cell)
{
    if (column_is_text(column))
        return copy_text(cell->text ? cell->text : "");
    if (cell->number < column->hides_zero)
        return copy_text(column->hides_zero || column->type == COLUMN_ID ? "" : "-");
    bool unresolved = cell_marks(cell) & MARK_UNRESOLVED;
    return format_text("%s%s%s%s", cell->estimated ? "~" : "", unresolved ? "<" : "",
                       number_text(column->type, MAX(cell->number, cell->resolution_ns)).text,
                       cell->unclear ? "?" : "");
}

unsigned cell_marks(const struct cell *cell)
{
    if (cell->number < 0)
        return 0;
    return (cell->estimated ? MARK_ESTIMATED : 0) | (cell->unclear ? MARK_UNCLEAR : 0) |
           (cell->number < cell->resolution_ns ? MARK_UNRESOLVED : 0);
}

unsigned table_marks(const struct table *table)
{
    unsigned marks = 0;
    ARRAY_FOREACH (row, &table->rows) {
        for (size_t i = 0; i < table->columns.count; i++)
            marks |= cell_marks(&row->cells[i]);
    }
    return marks;
}

char *marks_legend(unsigned marks)
{
    char *legend = NULL;
    if (marks & MARK_ESTIMATED)
        append_item(&legend, "; ", "~ estimated");
    if (marks & MARK_UNRESOLVED)
        append_item(&legend, "; ", "< below resolution");
    if (marks & MARK_UNCLEAR)
        append_item(&legend, "; ", "? unclear: may be idle");
    return legend;
}
