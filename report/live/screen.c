#include "report/live/screen.h"

#include "base/text.h"

struct screen_line *screen_add(struct screen *screen, enum screen_style style, const char *text)
{
    ARRAY_PUSH(&screen->lines,
               (struct screen_line){.text = cut_end(text, screen->width), .style = style});
    return &screen->lines.items[screen->lines.count - 1];
}

void screen_copy(struct screen *screen, const struct screen *from, size_t first, size_t count)
{
    for (size_t i = first; i < from->lines.count && i - first < count; i++) {
        struct screen_line line = from->lines.items[i];
        line.text = copy_text(line.text);
        ARRAY_PUSH(&screen->lines, line);
    }
}

void screen_clear(struct screen *screen)
{
    ARRAY_FOREACH (line, &screen->lines)
        free(line->text);
    free(screen->lines.items);
}
