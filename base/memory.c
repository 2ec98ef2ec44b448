#include "base/memory.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void *allocated(void *pointer)
{
    if (!pointer) {
        fputs("lattrace: out of memory\n", stderr);
        abort();
    }
    return pointer;
}

char *copy_text(const char *text)
{
    return text ? allocated(strdup(text)) : NULL;
}

char *vformat_text(const char *format, va_list arguments)
{
    char *text;
    return allocated(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *format_text(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = vformat_text(format, arguments);
    va_end(arguments);
    return text;
}

void *grow_array(void *items, size_t count, size_t *capacity, size_t item_size)
{
    if (count < *capacity)
        return items;
    *capacity = MAX(4, 2 * count);
    return allocated(reallocarray(items, *capacity, item_size));
}

void free_at_scope_end(void *pointer_to_pointer)
{
    free(*(void **)pointer_to_pointer);
}

void close_at_scope_end(const int *descriptor)
{
    int error = errno;
    if (*descriptor >= 0)
        close(*descriptor);
    errno = error;
}
