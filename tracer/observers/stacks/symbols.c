#include "tracer/observers/stacks/symbols.h"

#ifdef HAVE_LIBIBERTY
/* Else libiberty declares basename in a way that clashes with the C library's. */
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>
#endif

enum { MAX_NAME_BYTES = 256 << 20 };

struct symbols *symbols_new(void)
{
    return NEW(struct symbols);
}

void symbols_free(struct symbols *symbols)
{
    if (!symbols)
        return;
    free(symbols->list.items);
    free(symbols->names.items);
    free(symbols);
}

void symbols_add(struct symbols *symbols, uint64_t start, uint64_t size, const char *name,
                 size_t name_length, uint32_t tag)
{
    if (name_length == 0 || symbols->names.count + name_length >= MAX_NAME_BYTES)
        return;
    ARRAY_PUSH(&symbols->list, (struct symbol){start, start + size, 0, symbols->names.count, tag});
    for (size_t i = 0; i <= name_length; i++)
        ARRAY_PUSH(&symbols->names, i < name_length ? name[i] : '\0');
}

static int compare_starts(const void *left, const void *right)
{
    uint64_t left_start = ((const struct symbol *)left)->start;
    uint64_t right_start = ((const struct symbol *)right)->start;
    return (left_start > right_start) - (left_start < right_start);
}

void symbols_sort(struct symbols *symbols)
{
    if (symbols->list.count == 0)
        return;
    qsort(symbols->list.items, symbols->list.count, sizeof(struct symbol), compare_starts);
    uint64_t max_end = 0;
    ARRAY_FOREACH (symbol, &symbols->list)
        symbol->max_end = max_end = MAX(max_end, symbol->end);
}

static size_t count_starting_by(const struct symbols *symbols, uint64_t address)
{
    size_t low = 0;
    for (size_t high = symbols->list.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (symbols->list.items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct symbol *symbols_covering(const struct symbols *symbols, uint64_t address,
                                      const struct symbol *previous)
{
    const struct symbol *list = symbols->list.items;
    size_t left = previous ? (size_t)(previous - list) : count_starting_by(symbols, address);
    for (; left > 0 && list[left - 1].max_end > address; left--) {
        if (list[left - 1].end > address)
            return &list[left - 1];
    }
    return NULL;
}

char *demangle(const char *symbol)
{
#ifdef HAVE_LIBIBERTY
    char *name = cplus_demangle(symbol, DMGL_AUTO);
    if (name)
        return name;
#endif
    return copy_text(symbol);
}
