/* One picture of the live view, as lines of text. */
#pragma once

#include "base/memory.h"

#include <stdbool.h>

enum line_look { LOOK_PLAIN, LOOK_STRONG, LOOK_FAINT, LOOK_HEADING, LOOK_SELECTED };

struct screen_line {
    char *text;
    enum line_look look;
    size_t mark_column, mark_width; /* a stretch that stands out */
};

struct screen {
    size_t width, height;
    ARRAY_OF(struct screen_line) lines;
};

/* Adds a copy of TEXT, cut to the width. The line lasts until the next is added. */
struct screen_line *screen_add(struct screen *screen, enum line_look look, const char *text);
/* Adds up to COUNT lines of FROM, from its line FIRST on. */
void screen_copy(struct screen *screen, const struct screen *from, size_t first, size_t count);
void screen_clear(struct screen *screen);
