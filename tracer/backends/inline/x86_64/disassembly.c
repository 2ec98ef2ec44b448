#include "tracer/backends/inline/x86_64/disassembly.h"

#include <string.h>

/* MARGIN covers every short branch into a patch, and into the trampoline that it may need. */
enum { MARGIN = 320, LONGEST_SYSCALL_CP = 16 };

static bool contains(const struct code_range *range, const char *bytes)
{
    return memmem(range->bytes, range->end - range->start, bytes, strlen(bytes));
}

static bool may_refer_to(const struct code_range *range, uint64_t address)
{
    for (size_t offset = 1; offset + 4 <= range->end - range->start; offset++)
        if (displaced_address(range, offset) == address)
            return true;
    return false;
}

/* A quick byte search rules out most ranges, which saves decoding nearly all of a large program. */
static bool may_hold_site(const struct code_range *range, uint64_t syscall_cp)
{
    return contains(range, "\x0f\x05") || contains(range, "\xcd\x80") ||
           (syscall_cp && may_refer_to(range, syscall_cp));
}

struct instruction *disassembly_find(const struct disassembly *disassembly, uint64_t address)
{
    size_t low = 0, high = disassembly->instructions.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        struct instruction *instruction = &disassembly->instructions.items[middle];
        if (address < instruction->address)
            high = middle;
        else if (address >= instruction_end(instruction))
            low = middle + 1;
        else
            return instruction;
    }
    return NULL;
}

static bool has_valid_target(const struct disassembly *disassembly, const struct object *object,
                             const struct instruction *instruction)
{
    if (!instruction->target || instruction->displacement_offset)
        return true;
    const struct instruction *target = disassembly_find(disassembly, instruction->target);
    const struct section *section = object_section(object, instruction->target);
    return target ? target->address == instruction->target : section && section->executable;
}

/* Assembly code keeps tables among its functions, and musl's functions have no unwind entries. */
static bool looks_like_code(const struct disassembly *disassembly, const struct object *object,
                            size_t first)
{
    const struct instruction *last =
        &disassembly->instructions.items[disassembly->instructions.count - 1];
    for (const struct instruction *at = &disassembly->instructions.items[first]; at <= last; at++)
        if (at->unlikely || !has_valid_target(disassembly, object, at))
            return false;
    return !instruction_falls_through(last) || last->kind == INSTRUCTION_NOP ||
           last->kind == INSTRUCTION_CALL ||
           (last->kind == INSTRUCTION_SYSCALL &&
            constant_in_rax(&disassembly->instructions.items[first], last) >= 0);
}

/* The address of a system call that follows `mov $NUMBER, %eax`, or 0. */
static uint64_t find_typical_site(const struct code_range *range)
{
    for (size_t at = 0; at + 7 <= range->end - range->start; at++)
        if (range->bytes[at] == 0xb8 && memcmp(range->bytes + at + 3, "\0\0\x0f\x05", 4) == 0)
            return range->start + at + 5;
    return 0;
}

static void decode_range(struct disassembly *disassembly, const struct object *object,
                         const struct code_range *range)
{
    size_t first = disassembly->instructions.count;
    uint64_t address = range->start;
    struct instruction instruction;
    while (address < range->end &&
           instruction_decode(range->bytes + (address - range->start), range->end - address,
                              address, &instruction)) {
        instruction.can_unwind = range->can_unwind;
        ARRAY_PUSH(&disassembly->instructions, instruction);
        address += instruction.length;
    }
    if (address == range->end &&
        (range->is_function || looks_like_code(disassembly, object, first)))
        return;
    disassembly->instructions.count = first;
    if (!disassembly->ambiguous_syscall)
        disassembly->ambiguous_syscall = find_typical_site(range);
}

static bool has_site(const struct disassembly *disassembly)
{
    ARRAY_FOREACH (instruction, &disassembly->instructions)
        if (instruction->kind == INSTRUCTION_SYSCALL ||
            instruction->kind == INSTRUCTION_SYSCALL_32 ||
            (disassembly->syscall_cp && instruction->target == disassembly->syscall_cp))
            return true;
    return false;
}

static void decode_around_sites(struct disassembly *disassembly, const struct object *object)
{
    const struct code_range *ranges = object->ranges.items;
    size_t next = 0;
    disassembly->instructions.count = 0;
    for (size_t i = 0; i < object->ranges.count; i++) {
        if (!may_hold_site(&ranges[i], disassembly->syscall_cp))
            continue;
        if (i >= next) {
            struct disassembly trial = {.syscall_cp = disassembly->syscall_cp};
            decode_range(&trial, object, &ranges[i]);
            bool wanted = trial.ambiguous_syscall || has_site(&trial);
            free(trial.instructions.items);
            if (!wanted)
                continue;
        }
        for (; next < object->ranges.count && ranges[next].start < ranges[i].end + MARGIN; next++)
            if (ranges[next].end + MARGIN > ranges[i].start)
                decode_range(disassembly, object, &ranges[next]);
    }
}

static bool is_exactly(const struct instruction *instruction, const char *bytes)
{
    return instruction->length == strlen(bytes) &&
           memcmp(instruction->bytes, bytes, instruction->length) == 0;
}

/* syscall_cp starts with `mov (%rdi), %eax` and ends with `mov %r11, 8(%rsp); syscall; ret`. */
static void find_syscall_cp(struct disassembly *disassembly)
{
    const struct instruction *all = disassembly->instructions.items;
    for (size_t i = 1; i + 1 < disassembly->instructions.count; i++) {
        if (all[i].kind != INSTRUCTION_SYSCALL || !is_exactly(&all[i + 1], "\xc3") ||
            !is_exactly(&all[i - 1], "\x4c\x89\x5c\x24\x08"))
            continue;
        for (size_t start = i; start-- > 0 && i - start < LONGEST_SYSCALL_CP;) {
            if (!is_exactly(&all[start], "\x8b\x07"))
                continue;
            bool has_endbr = start > 0 && is_exactly(&all[start - 1], "\xf3\x0f\x1e\xfa");
            disassembly->syscall_cp = all[start - has_endbr].address;
            disassembly->cp_syscall = all[i].address;
            return;
        }
    }
}

struct disassembly disassembly_make(const struct object *object)
{
    struct disassembly disassembly = {0};
    decode_around_sites(&disassembly, object);
    find_syscall_cp(&disassembly);
    if (disassembly.syscall_cp)
        decode_around_sites(&disassembly, object);
    if (disassembly.instructions.count > 0)
        disassembly_mark_targets(&disassembly, object);
    return disassembly;
}
