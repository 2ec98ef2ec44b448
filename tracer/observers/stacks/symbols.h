/* Named ranges of addresses, which may overlap. */
#pragma once

#include "base/memory.h"

#include <stdbool.h>
#include <stdint.h>

struct symbol {
    uint64_t start;
    uint64_t end;
    uint64_t max_end; /* the highest end among this and those before it */
    uint32_t name;    /* an offset into the names */
    uint32_t tag;     /* its meaning is up to whoever adds the symbol */
};

struct symbols {
    ARRAY_OF(struct symbol) list;
    ARRAY_OF(char) names;
    /* Of a source that may grow: how much was read, and when. */
    int64_t source_size;
    int64_t loaded_at;
};

struct symbols *symbols_new(void);
void symbols_free(struct symbols *symbols);

void symbols_add(struct symbols *symbols, uint64_t start, uint64_t size, const char *name,
                 size_t name_length, uint32_t tag);
/* Call this between adding and looking up. */
void symbols_sort(struct symbols *symbols);

/* Each symbol that covers ADDRESS in turn, latest start first, given NULL and then the last. */
const struct symbol *symbols_covering(const struct symbols *symbols, uint64_t address,
                                      const struct symbol *previous);

/* A C++ or Rust symbol as its source spells it, less parameters and hashes; any other as it is.
 * The caller frees it. */
char *demangle(const char *symbol);

static inline const char *symbol_name(const struct symbols *symbols, const struct symbol *symbol)
{
    return symbols->names.items + symbol->name;
}
