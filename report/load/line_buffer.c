#include "report/load/line_buffer.h"

#include "base/memory.h"

#include <ctype.h>

static void add_byte(struct line_buffer *buffer, char byte)
{
    char *end = buffer->bytes + buffer->size;
    if (byte == '\033' || (buffer->in_escape && byte != '\n')) {
        buffer->in_escape = !isalpha((unsigned char)byte);
    } else if (byte == '\xa0' && buffer->size && end[-1] == '\xc2') {
        end[-1] = ' ';
    } else {
        buffer->in_escape = false;
        buffer->bytes[buffer->size++] = byte;
    }
}

void line_buffer_add(struct line_buffer *buffer, const char *bytes, size_t size)
{
    if (buffer->size + size >= buffer->capacity) {
        buffer->capacity = 2 * (buffer->size + size) + 1;
        buffer->bytes = allocated(realloc(buffer->bytes, buffer->capacity));
    }
    if (buffer->in_escape || memchr(bytes, '\033', size) || memchr(bytes, '\xa0', size)) {
        for (size_t i = 0; i < size; i++)
            add_byte(buffer, bytes[i]);
    } else {
        memcpy(buffer->bytes + buffer->size, bytes, size);
        buffer->size += size;
    }
}

struct slice line_buffer_text(const struct line_buffer *buffer)
{
    return (struct slice){buffer->bytes, buffer->bytes + buffer->size};
}

void line_buffer_keep(struct line_buffer *buffer, size_t size)
{
    memmove(buffer->bytes, buffer->bytes + buffer->size - size, size);
    buffer->size = size;
}
