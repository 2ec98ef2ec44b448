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

struct segment {
    uint64_t address, offset, size;
};

struct object {
    Elf *elf;
    ARRAY_OF(struct section) sections;
    ARRAY_OF(struct code_range) ranges; /* by address */
    address_list entries;               /* where functions start */
    ARRAY_OF(struct segment) segments;  /* the executable ones */
    const char *fallback_reason;        /* why it cannot be patched, to follow its name; or NULL */
    bool has_text_relocations;
};

/* Takes over ELF, which may be NULL. */
struct object object_read(Elf *elf);
/* Frees the code ranges and entries. */
void object_forget_functions(struct object *object);
void object_free(struct object *object);

/* The section that holds ADDRESS, or NULL. */
const struct section *object_section(const struct object *object, uint64_t address);
