/* What the live view is showing, and the table that follows from it. */
#pragma once

#include "report/sections/section.h"

/* A row's scope, in a form that outlives the interval it came from. */
struct pinned_row {
    bool set;
    bool has_process;
    uint64_t process_id;
    struct scope scope; /* owns its text, and has no process */
};

struct live_state {
    struct profile *interval; /* NULL before the first */
    struct profile *total;
    bool paused;
    bool cumulative;
    struct report_options options; /* keys change its order and rank_idle */
    section_list tabs;
    size_t tab;
    size_t cursor;
    size_t scroll;
    struct pinned_row pin; /* the cursor follows it as rows change places */
    bool opened;
};

void live_state_init(struct live_state *state, const struct report_options *options);
void live_state_clear(struct live_state *state);

/* The last interval, or all of them. */
const struct profile *live_profile(const struct live_state *state);

bool live_tab_is_offered(const struct live_state *state, size_t tab);
/* STEP is 1 or -1. */
void live_change_tab(struct live_state *state, int step);

/* The current tab's table, for the caller to free. Moves the cursor to the pinned row. */
struct table *live_table(struct live_state *state);
/* Moves the cursor by ROWS, as far as there are any, and pins the row there if it can be opened. */
void live_move_cursor(struct live_state *state, long rows);
void live_unpin(struct live_state *state);
/* What the pinned row sums, in live_profile. */
struct query live_pinned_query(const struct live_state *state);
