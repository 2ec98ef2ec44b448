/* The three ways to step from a frame to its caller, in the order in which they are tried.
 *
 * Each has a find, which is slow and is done once for each instruction of a module, and a step,
 * which may be done in any process that maps the module. A step sets those registers of CALLER that
 * it can recover, and returns false if the return address is not among them. */
#pragma once

#include "tracer/observers/stacks/address_space.h"
#include "tracer/observers/stacks/registers.h"

/* The frame to step from. */
struct callee {
    struct pages *pages;
    const struct code_mapping *code;
    struct registers registers;
};

/* Leaves *VALUE as it is on failure. */
static inline bool read_stack_word(const struct callee *callee, uint64_t address, uint64_t *value)
{
    uint64_t word = 0;
    if (!pages_read_stack(callee->pages, address, &word, callee->registers.architecture->word_size))
        return false;
    *value = word;
    return true;
}

/* What a module's call frame information (CFI) says of one instruction. */
struct cfi_entry {
    uint64_t address;    /* in the module's own addresses, like the next two */
    uint64_t start, end; /* of the function; both equal ADDRESS if they are not known */
    bool signal_frame;   /* the "caller" was interrupted, perhaps on another stack */
    /* The row of the unwind table, as each library keeps it, or NULL. Both come from malloc. */
    void *libunwind_row;
    void *libdw_row;
};

struct libunwind *libunwind_new(void);
void libunwind_free(struct libunwind *libunwind);
/* Fills in ENTRY for entry->address. This and the step may set pages->late. */
bool libunwind_find(struct libunwind *libunwind, const struct callee *callee,
                    struct cfi_entry *entry);
bool libunwind_step(struct libunwind *libunwind, const struct callee *callee,
                    struct cfi_entry *entry, struct registers *caller);

/* Likewise. Both fail in a build without libdw. */
bool libdw_find(const struct callee *callee, struct cfi_entry *entry);
bool libdw_step(const struct callee *callee, struct cfi_entry *entry, struct registers *caller);

/* A register of the callee plus an offset, or the word at that address. */
struct frame_value {
    uint8_t slot; /* SLOT_COUNT if the value is unknown */
    bool loaded;
    int32_t offset;
};

/* For code without CFI: the caller's registers. The return address is just below its SP. */
struct frame_guess {
    struct frame_value sp, fp;
};

/* IS_RETURN_ADDRESS says that the frame is in a call to another function. */
struct frame_guess guess_find(const struct callee *callee, bool is_return_address);
bool guess_step(const struct callee *callee, const struct frame_guess *guess,
                struct registers *caller);
