/* The one table model. Views fill it with raw values, and formats only render them. */
#pragma once

#include "report/profile/profile.h"

enum column_type {
    TYPE_TEXT,
    TYPE_PATH, /* text that is cut at its start */
    TYPE_ID,
    TYPE_COUNT,
    TYPE_RATE, /* in thousandths a second */
    TYPE_DURATION,
    TYPE_BYTES,
    TYPE_SHARE,      /* in millionths */
    TYPE_TIME_OF_DAY /* microseconds since 1970 */
};

enum { WHOLE_SHARE = 1000000 };

enum column_id {
    COL_END,  /* ends a list */
    COL_NONE, /* no table has it */
#define COLUMN(id, ...) COL_##id,
#include "report/views/columns.def"
#undef COLUMN
};

#define COLUMN_LIST(...) ((const enum column_id[]){__VA_ARGS__, COL_END})

struct column {
    enum column_id id;
    const char *name; /* in CSV and JSON */
    const char *title;
    enum column_type type;
    bool detail;     /* it is left out where space is short */
    bool hides_zero; /* a 0 is shown as a blank */
    bool under_row;  /* the text report wraps it on lines of its own */
};

extern const struct column COLUMNS[]; /* by id */

struct cell {
    int64_t number;        /* or UNMEASURED */
    char *text;            /* in text and path columns; NULL for a blank */
    int64_t resolution_ns; /* a duration below this is too small to trust */
    bool estimated;
    bool unclear;
};

/* Narrows a view to the rows that match every member that is set. Points into a profile. */
struct scope {
    const struct process_profile *process;
    const char *host;
    const char *name; /* of processes */
    const char *operation;
    const char *target;
    const char *thread; /* a name */
    pid_t tid;
};

struct table_row {
    const struct table *table;
    struct cell *cells; /* one for each column */
    /* table_of_stats and table_of_processes set the rest. Other views may set a part. */
    struct scope scope; /* what the row sums; a query with it breaks the row down */
    struct stats stats;
    int64_t all_calls;                  /* a process or thread has its idle calls here too */
    int64_t class_ns[WAIT_CLASS_COUNT]; /* even of classes that the query left out */
    int64_t resolution_ns;
    int64_t sort_value;
    size_t rest; /* in an "(N more)" row, N; else 0 */
};

/* Its rows' scopes last only while its profile is unchanged. */
struct table {
    ARRAY_OF(struct column) columns;
    ARRAY_OF(struct table_row) rows;
};

void table_free(struct table *table); /* takes NULL */
void table_free_at_scope_end(struct table **table);
#define AUTO_TABLE __attribute__((cleanup(table_free_at_scope_end)))

bool column_is_text(const struct column *column);
/* NULL if TABLE lacks it. */
struct column *table_column(const struct table *table, enum column_id id);
/* ROW's table must have the column. */
struct cell *row_cell(const struct table_row *row, enum column_id id);
/* Whether no row has anything to show in it. */
bool table_column_is_blank(const struct table *table, const struct column *column);

/* For people, with its marks: ~12,000 is estimated, <2.0us is below the clock's resolution, and
 * 1.20 s? may be idle time. The caller frees it. */
char *cell_text(const struct column *column, const struct cell *cell);
char *row_text(const struct table_row *row, enum column_id id);

/* The marks that cell_text gives, and their meanings for the caller to free (or NULL). */
enum { MARK_ESTIMATED = 1 << 0, MARK_UNRESOLVED = 1 << 1, MARK_UNCLEAR = 1 << 2 };
unsigned cell_marks(const struct cell *cell);
char *marks_legend(unsigned marks);

/* For views. A new row's cells are blank. It takes over the sums in FIGURES, which may be NULL. */
struct table *table_new(const enum column_id *columns);
struct table_row *table_add_row(struct table *table, const struct table_row *figures);
