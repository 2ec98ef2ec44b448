#include "report/views/table.h"

#include <assert.h>
#include <inttypes.h>

#define DETAIL .detail = true
#define HIDES_ZERO .hides_zero = true
#define UNDER_ROW .under_row = true
#define COLUMN(id, name, title, kind, ...) \
    [COL_##id] = {COL_##id, name, title, .type = TYPE_##kind, __VA_ARGS__},
const struct column COLUMNS[] = {
#include "report/views/columns.def"
};

struct table *table_new(const enum column_id *columns)
{
    struct table *table = NEW(struct table);
    for (; *columns != COL_END; columns++) {
        if (*columns != COL_NONE)
            ARRAY_PUSH(&table->columns, COLUMNS[*columns]);
    }
    return table;
}

struct table_row *table_add_row(struct table *table, const struct table_row *figures)
{
    struct table_row row = figures ? *figures : (struct table_row){0};
    row.table = table;
    row.cells = allocated(calloc(table->columns.count + 1, sizeof *row.cells));
    for (size_t i = 0; i < table->columns.count; i++)
        row.cells[i].number = UNMEASURED;
    ARRAY_PUSH(&table->rows, row);
    return &table->rows.items[table->rows.count - 1];
}

void table_free(struct table *table)
{
    if (!table)
        return;
    ARRAY_FOREACH (row, &table->rows) {
        for (size_t i = 0; i < table->columns.count; i++)
            free(row->cells[i].text);
        free(row->cells);
        stats_clear(&row->stats);
    }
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
    return column->type == TYPE_TEXT || column->type == TYPE_PATH;
}

struct column *table_column(const struct table *table, enum column_id id)
{
    ARRAY_FOREACH (column, &table->columns) {
        if (column->id == id)
            return column;
    }
    return NULL;
}

struct cell *row_cell(const struct table_row *row, enum column_id id)
{
    const struct column *column = table_column(row->table, id);
    assert(column);
    return &row->cells[column - row->table->columns.items];
}

bool table_column_is_blank(const struct table *table, const struct column *column)
{
    ARRAY_FOREACH (row, &table->rows) {
        const struct cell *cell = row_cell(row, column->id);
        if ((cell->text && *cell->text) || cell->number >= column->hides_zero)
            return false;
    }
    return true;
}

static struct short_text number_text(enum column_type type, int64_t number)
{
    switch (type) {
    case TYPE_ID:
        return short_text("%" PRId64, number);
    case TYPE_RATE:
        if (number == 0 || number >= 9950)
            return format_count(capped_sum(number, 500) / 1000);
        return short_text("%.1f", (double)number / 1000);
    case TYPE_DURATION:
        return format_duration(number);
    case TYPE_BYTES:
        return format_bytes(number);
    case TYPE_SHARE:
        if (number > 0 && number < WHOLE_SHARE / 100)
            return (struct short_text){"<1%"};
        return format_share((double)number / WHOLE_SHARE);
    case TYPE_TIME_OF_DAY:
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
        return copy_text(column->hides_zero || column->type == TYPE_ID ? "" : "-");
    bool unresolved = cell_marks(cell) & MARK_UNRESOLVED;
    return format_text("%s%s%s%s", cell->estimated ? "~" : "", unresolved ? "<" : "",
                       number_text(column->type, MAX(cell->number, cell->resolution_ns)).text,
                       cell->unclear ? "?" : "");
}

char *row_text(const struct table_row *row, enum column_id id)
{
    return cell_text(table_column(row->table, id), row_cell(row, id));
}

unsigned cell_marks(const struct cell *cell)
{
    if (cell->number < 0)
        return 0;
    return (cell->estimated ? MARK_ESTIMATED : 0) | (cell->unclear ? MARK_UNCLEAR : 0) |
           (cell->number < cell->resolution_ns ? MARK_UNRESOLVED : 0);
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
