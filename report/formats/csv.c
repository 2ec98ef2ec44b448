/* One table with raw figures, as RFC 4180 has it. */
#include "report/formats/formats.h"
#include "report/formats/json.h"
#include "report/views/views.h"

#include <inttypes.h>
#include <string.h>

/* Every kind of span has the same columns, blank where it lacks one. */
static const enum column_id KEY_COLUMNS[] = {COL_HOST,   COL_PID,     COL_PROCESS, COL_TID,
                                             COL_THREAD, COL_SYSCALL, COL_TARGET};

static void put_text(FILE *out, const char *text)
{
    /* A spreadsheet would run these as formulas. */
    const char *first = text + strspn(text, " ");
    bool is_formula = *first && strchr("=+-@", *first);
    bool quoted = is_formula || strpbrk(text, "\",;");
    fputs(is_formula ? "\"'" : quoted ? "\"" : "", out);
    for (; *text; text++) {
        if (*text == '"')
            fputc('"', out);
        fputc(*text, out);
    }
    fputs(quoted ? "\"" : "", out);
}

static void put_cell(FILE *out, const struct cell *cell)
{
    if (cell->text)
        put_text(out, cell->text);
    else if (cell->number >= 0)
        fprintf(out, "%" PRId64, cell->number);
}

static void put_row(FILE *out, const struct table_row *row, const struct profile *profile)
{
    for (size_t i = 0; i < COUNT_OF(KEY_COLUMNS); i++) {
        fputc(',', out);
        if (table_column(row->table, KEY_COLUMNS[i]))
            put_cell(out, row_cell(row, KEY_COLUMNS[i]));
        else if (KEY_COLUMNS[i] == COL_HOST)
            put_text(out, profile->host);
    }
    for (enum column_id id = COL_CALLS; id <= COL_BYTES; id++) {
        struct cell cell = figure_cell(row, id);
        /* As in JSON, errors include the retries. */
        if (id == COL_ERRORS)
            cell.number = stats_errors(&row->stats);
        fputc(',', out);
        put_cell(out, &cell);
    }
    fprintf(out, ",%s\n", row->stats.estimated ? "true" : "false");
}

static void write_changes(FILE *out, const struct profile *profile,
                          const struct report_options *options)
{
    AUTO_TABLE struct table *table = table_of_changes(profile, options, options->top);
    for (size_t i = 0; i < table->columns.count; i++)
        fprintf(out, "%s,", table->columns.items[i].name);
    fputs("estimated\n", out);
    ARRAY_FOREACH (row, &table->rows) {
        bool estimated = false;
        for (size_t i = 0; i < table->columns.count; i++) {
            put_cell(out, &row->cells[i]);
            fputc(',', out);
            estimated |= row->cells[i].estimated;
        }
        fputs(estimated ? "true\n" : "false\n", out);
    }
}

void write_csv(FILE *out, const struct profile *profile, const struct report_options *options)
{
    if (options->baseline) {
        write_changes(out, profile, options);
        return;
    }
    fputs("kind", out);
    for (size_t i = 0; i < COUNT_OF(KEY_COLUMNS); i++)
        fprintf(out, ",%s", COLUMNS[KEY_COLUMNS[i]].name);
    for (enum column_id id = COL_CALLS; id <= COL_BYTES; id++)
        fprintf(out, ",%s", COLUMNS[id].name);
    fputs(",estimated\n", out);
    for (enum span_kind kind = 0; kind < (int)SPAN_KIND_COUNT; kind++) {
        struct query query = {kind, export_keys(kind, options->by), .sort = options->sort,
                              .top = options->top};
        AUTO_TABLE struct table *table = table_of_stats(profile, &query);
        ARRAY_FOREACH (row, &table->rows) {
            fputs(SPAN_KIND_NAMES[kind], out);
            put_row(out, row, profile);
        }
    }
}
