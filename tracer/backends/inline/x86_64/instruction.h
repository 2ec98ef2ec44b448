/* What must be known of an x86-64 instruction to relocate it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum instruction_kind {
    INSTRUCTION_PLAIN,
    INSTRUCTION_NOP,
    INSTRUCTION_BRANCH,   /* conditional and direct */
    INSTRUCTION_JUMP,     /* direct */
    INSTRUCTION_INDIRECT, /* a return, or an indirect jump */
    INSTRUCTION_MOVABLE_SYSCALL,
    /* The rest cannot be moved. */
    INSTRUCTION_CALL,
    INSTRUCTION_SYSCALL,
    INSTRUCTION_SYSCALL_32,
    INSTRUCTION_TRAP,
    INSTRUCTION_PINNED,
};

enum { MAX_INSTRUCTION_LENGTH = 15 };

struct instruction {
    uint64_t address;
    uint64_t target; /* of a direct branch, jump or call, or of a rip-relative operand; else 0 */
    const uint8_t *bytes;
    uint8_t length;
    uint8_t kind;
    uint8_t condition;           /* of a branch */
    uint8_t displacement_offset; /* of a rip-relative operand, or 0 */
    bool unlikely;               /* compilers do not emit it, but data often reads as it */
    /* From the code around it: */
    bool can_unwind;
    bool is_padding;
    bool is_target;      /* control can arrive other than from the instruction before */
    bool is_entry_point; /* and not only by direct branches in the disassembly */
    bool can_repeat;     /* together with those before it in its window */
};

bool instruction_decode(const uint8_t *bytes, size_t size, uint64_t address,
                        struct instruction *instruction);

static inline uint64_t instruction_end(const struct instruction *instruction)
{
    return instruction->address + instruction->length;
}

static inline bool instruction_falls_through(const struct instruction *instruction)
{
    return instruction->kind != INSTRUCTION_JUMP && instruction->kind != INSTRUCTION_INDIRECT &&
           instruction->kind != INSTRUCTION_TRAP && !instruction->is_padding;
}

/* Whether INSTRUCTION can be reached by falling out of PREVIOUS. */
static inline bool instruction_follows(const struct instruction *previous,
                                       const struct instruction *instruction)
{
    return instruction_end(previous) == instruction->address && instruction_falls_through(previous);
}

/* What rax surely holds on reaching LAST, judged by the straight code from FIRST on; or -1. */
long constant_in_rax(const struct instruction *first, const struct instruction *last);

/* Whether running these instructions twice is the same as running them once. */
bool instructions_can_repeat(const struct instruction *first, size_t count);
