/* One frame of the live view, as lines of text. */
#pragma once

#include "base/memory.h"

#include <stdbool.h>

enum screen_style { SCREEN_PLAIN, SCREEN_STRONG, SCREEN_FAINT, SCREEN_HEADING, SCREEN_SELECTED };

struct screen_line {
    char *text;
    enum screen_style style;
    size_t mark_column, mark_width; /* a highlighted range */
};

struct screen {
    size_t width, height;
    ARRAY_OF(struct screen_line) lines;
};

/* Adds a copy of TEXT, cut to the width. The line lasts until the next is added. */
struct screen_line *screen_add(struct screen *screen, enum screen_style style, const char *text);
/* Adds up to COUNT lines of FROM, from its line FIRST on. */
void screen_copy(struct screen *screen, const struct screen *from, size_t first, size_t count);
void screen_clear(struct screen *screen);
