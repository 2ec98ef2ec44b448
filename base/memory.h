/* Allocation, growing arrays and scoped clean-up. Running out of memory aborts. That is safe for
 * the target, which survives any death of lattrace. */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/param.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define UNUSED __attribute__((unused))
#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Returns POINTER, the result of an allocation, unless it is NULL. */
void *allocated(void *pointer) __attribute__((returns_nonnull));

#define NEW(type) ((type *)allocated(calloc(1, sizeof(type))))

/* NULL stays NULL. */
char *copy_text(const char *text);
char *format_text(const char *format, ...) PRINTF_LIKE(1);
char *vformat_text(const char *format, va_list arguments);

#define ARRAY_OF(type)   \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

void *grow_array(void *items, size_t count, size_t *capacity, size_t item_size);

#define ARRAY_PUSH(array, ...)                                                       \
    ((array)->items = grow_array((array)->items, (array)->count, &(array)->capacity, \
                                 sizeof((array)->items[0])),                         \
     (array)->items[(array)->count++] = (__VA_ARGS__))

/* Declares ITEM, a pointer to each element in turn. */
#define ARRAY_FOREACH(item, array)                             \
    for (__typeof__((array)->items + 0) item = (array)->items; \
         (item) && (item) < (array)->items + (array)->count; (item)++)

/* qsort must not be given the NULL of an empty array. */
#define ARRAY_SORT(array, compare)                                                            \
    ((array)->count ? qsort((array)->items, (array)->count, sizeof(*(array)->items), compare) \
                    : (void)0)

void free_at_scope_end(void *pointer_to_pointer);
void close_at_scope_end(const int *descriptor);
#define AUTO_FREE __attribute__((cleanup(free_at_scope_end)))
#define AUTO_CLOSE __attribute__((cleanup(close_at_scope_end)))
