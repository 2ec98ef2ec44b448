/* The one table model. Views fill it with raw values, and formats only render them. */
#pragma once

#include "base/text.h"
#include "report/profile/profile.h"

enum column_type {
    COLUMN_TEXT,
    COLUMN_PATH, /* text whose end matters most */
    COLUMN_ID,
    COLUMN_COUNT,
    COLUMN_RATE, /* in thousandths a second */
    COLUMN_DURATION,
    COLUMN_BYTES,
    COLUMN_SHARE,      /* in millionths */
    COLUMN_TIME_OF_DAY /* microseconds since 1970 */
};

enum { WHOLE_SHARE = 1000000 };

struct column {
    const char *key; /* as in JSON: "p99_ns" */
    const char *title;
    enum column_type type;
    bool detail;     /* left out where room is short */
    bool hides_zero; /* a 0 is shown as a blank */
};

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
    struct cell *cells; /* one a column */
    /* The rest is set by table_of_stats and table_of_processes; other views set a part at most. */
    struct scope scope; /* what it sums: use it in a query to look inside the row */
    struct stats stats;
    int64_t all_calls;                  /* a process or thread has its idle calls here too */
    int64_t class_ns[WAIT_CLASS_COUNT]; /* even of classes that the query left out */
    int64_t resolution_ns;
    size_t rest; /* not 0 in a last row that sums this many that were cut */
};

/* Its rows' scopes last only while its profile is unchanged. */
struct table {
    ARRAY_OF(const struct column *) columns;
    ARRAY_OF(struct table_row) rows;
};

void table_free(struct table *table); /* takes NULL */
void table_free_at_scope_end(struct table **table);
#define AUTO_TABLE __attribute__((cleanup(table_free_at_scope_end)))

bool column_is_text(const struct column *column);
/* The index of the column with that key, or -1. */
int table_column(const struct table *table, const char *key);
/* Whether no row has anything to show in it. */
bool table_column_is_blank(const struct table *table, size_t column);

/* For people, with its marks: ~12,000 is estimated, <2.0us is below the clock's resolution, and
 * 1.20 s? may be idle time. The caller frees it. */
char *cell_text(const struct column *column, const struct cell *cell);

/* The marks that cell_text gives in TABLE, and their meanings for the caller to free (or NULL). */
enum { MARK_ESTIMATED = 1 << 0, MARK_UNRESOLVED = 1 << 1, MARK_UNCLEAR = 1 << 2 };
unsigned cell_marks(const struct cell *cell);
unsigned table_marks(const struct table *table);
char *marks_legend(unsigned marks);

/* For views. Cells start as blanks. */
struct table *table_new(const struct column *columns, size_t count);
struct table_row *table_add_row(struct table *table);
void table_row_clear(const struct table *table, struct table_row *row);
