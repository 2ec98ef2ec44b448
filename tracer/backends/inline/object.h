/* What an ELF file says of its own code. Addresses are the file's, before any load bias. */
#pragma once

#include "base/memory.h"

#include <libelf.h>
#include <stdbool.h>
#include <stdint.h>

typedef ARRAY_OF(uint64_t) address_list;

struct section {
    uint64_t start, end;
    const uint8_t *bytes;
    bool executable;
    bool may_hold_pointers;
};

/* Code sections are cut wherever an unwind entry or a function symbol starts or ends. */
struct code_range {
    uint64_t start, end;
    const uint8_t *bytes;
    bool is_function; /* else it may be padding, data, or code that nothing describes */
    bool can_unwind;
};

enum { CAVE_SIZE = 96 };

struct segment {
    uint64_t address, offset, size;
    uint8_t page_tail[CAVE_SIZE]; /* the bytes that end its last page */
};

typedef ARRAY_OF(struct segment) segment_list;

struct object {
    Elf *elf;
    ARRAY_OF(struct section) sections;
    ARRAY_OF(struct code_range) ranges; /* by address */
    address_list entries;               /* where functions start */
    segment_list segments;              /* the executable ones */
    const char *fallback_reason;        /* why it cannot be patched, to follow its name; or NULL */
    bool has_text_relocations;
};

/* Takes over ELF, which may be NULL. */
struct object object_read(Elf *elf);
void object_free(struct object *object);

/* The section that holds ADDRESS, or NULL. */
const struct section *object_section(const struct object *object, uint64_t address);
