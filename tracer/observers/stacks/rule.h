/* How to get from the registers at one instruction to those of its function's caller. Unwind
 * tables are slow to search and interpret, so each instruction's entry is boiled down once. */
#pragma once

#include "tracer/observers/stacks/pages.h"
#include "tracer/observers/stacks/registers.h"

enum { FORMULA_MAX_LOADS = 2 };

/* A register plus offsets[0]; then, LOADS times, the word at that address plus the next offset. */
struct formula {
    uint8_t slot; /* SLOT_COUNT: the value is unknown */
    uint8_t loads;
    int32_t offsets[FORMULA_MAX_LOADS + 1];
};

struct rule {
    struct formula caller[SLOT_COUNT];
    bool signal_frame; /* the "caller" was interrupted, perhaps on another stack */
    bool guessed;      /* no unwind table covers the instruction */
};

/* An entry of an unwind table: its extent in the module's own addresses, and one rule from it. */
struct table_entry {
    uint64_t start, end;
    struct rule rule;
};

struct formula formula_of_slot(enum slot slot);
struct formula formula_plus(struct formula formula, int64_t offset);
struct formula formula_load(struct formula address);
bool formula_equals(const struct formula *left, const struct formula *right);

/* Guesses: that a function has no caller, and that it keeps a frame pointer. */
struct rule rule_of_outermost_frame(void);
struct rule rule_of_frame_pointer(const struct architecture *architecture);

/* A register that cannot be worked out becomes 0. */
struct registers rule_apply(const struct rule *rule, const struct registers *registers,
                            struct pages *pages);
