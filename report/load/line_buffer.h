/* A growing buffer of text from a log. All zeros is an empty one. */
#pragma once

#include "report/load/slice.h"

struct line_buffer {
    char *bytes;
    size_t size, capacity;
    bool in_escape;
};

/* Removes colour escapes, and turns the no-break spaces of mail and web pages into spaces. strace
 * escapes such bytes in what it quotes, so no path is changed. */
void line_buffer_add(struct line_buffer *buffer, const char *bytes, size_t size);
struct slice line_buffer_text(const struct line_buffer *buffer);
/* Drops all but the last SIZE bytes. */
void line_buffer_keep(struct line_buffer *buffer, size_t size);
