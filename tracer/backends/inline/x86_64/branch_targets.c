/* Finds the branch targets in the disassembled code, since a patch must not span one. */
#include "tracer/backends/inline/x86_64/disassembly.h"

#include <string.h>

enum { PADDING_ALIGNMENT = 8 };

/* ADDRESS may be a guess, so it is ignored if it is in the middle of an instruction. */
static void mark_entry_point(struct disassembly *disassembly, uint64_t address)
{
    struct instruction *instruction = disassembly_find(disassembly, address);
    if (instruction && instruction->address == address)
        instruction->is_target = instruction->is_entry_point = true;
}

static void mark_decoded_references(struct disassembly *disassembly, address_list *references)
{
    ARRAY_FOREACH (source, &disassembly->instructions) {
        if (source->displacement_offset) {
            ARRAY_PUSH(references, source->target);
            continue;
        }
        struct instruction *target =
            source->target ? disassembly_find(disassembly, source->target) : NULL;
        if (!target)
            continue;
        target->is_target = true;
        if (source->kind != INSTRUCTION_BRANCH && source->kind != INSTRUCTION_JUMP)
            target->is_entry_point = true;
        if (target->address != source->target) /* older glibc jumps over a lock prefix */
            target->kind = INSTRUCTION_PINNED;
    }
}

/* Without decoding, treats any bytes that could be a rel32 branch, call or lea as one. */
static void mark_undecoded_references(struct disassembly *disassembly,
                                      const struct code_range *range, address_list *references)
{
    for (size_t offset = 1; offset + 4 <= range->end - range->start; offset++) {
        uint8_t last = range->bytes[offset - 1], before = offset > 1 ? range->bytes[offset - 2] : 0;
        if (last == 0xe8 || last == 0xe9 || (before == 0x0f && (last & 0xf0) == 0x80))
            mark_entry_point(disassembly, displaced_address(range, offset));
        else if (before == 0x8d && (last & 0xc7) == 0x05)
            ARRAY_PUSH(references, displaced_address(range, offset));
    }
}

/* A jump table holds offsets from its own start, and ends before the next referenced address. */
static void mark_jump_table(struct disassembly *disassembly, const struct object *object,
                            uint64_t table, uint64_t limit)
{
    const struct section *section = object_section(object, table);
    for (uint64_t at = table; section && at + 4 <= MIN(limit, section->end); at += 4) {
        int32_t offset;
        memcpy(&offset, section->bytes + (at - section->start), sizeof offset);
        const struct section *destination = object_section(object, table + offset);
        if (!destination || !destination->executable)
            break;
        mark_entry_point(disassembly, table + offset);
    }
}

static int compare_addresses(const void *left, const void *right)
{
    const uint64_t *a = left, *b = right;
    return (*a > *b) - (*a < *b);
}

static void mark_referred(struct disassembly *disassembly, const struct object *object,
                          address_list *references)
{
    ARRAY_PUSH(references, UINT64_MAX);
    qsort(references->items, references->count, sizeof(uint64_t), compare_addresses);
    for (size_t i = 0; i + 1 < references->count; i++) {
        if (references->items[i] == references->items[i + 1])
            continue;
        mark_entry_point(disassembly, references->items[i]);
        mark_jump_table(disassembly, object, references->items[i], references->items[i + 1]);
    }
}

static void mark_pointed_to(struct disassembly *disassembly, const struct section *section)
{
    for (uint64_t at = roundup(section->start, 8); at + 8 <= section->end; at += 8) {
        uint64_t pointer;
        memcpy(&pointer, section->bytes + (at - section->start), sizeof pointer);
        if (pointer)
            mark_entry_point(disassembly, pointer);
    }
}

static bool is_filler(const struct instruction *instruction)
{
    return !instruction->is_target &&
           (instruction->kind == INSTRUCTION_NOP || instruction->bytes[0] == 0xcc);
}

static void mark_padding(struct disassembly *disassembly)
{
    struct instruction *all = disassembly->instructions.items;
    for (size_t i = 0; i < disassembly->instructions.count; i++) {
        if (all[i].kind != INSTRUCTION_JUMP && all[i].kind != INSTRUCTION_INDIRECT)
            continue;
        size_t last = i;
        while (last + 1 < disassembly->instructions.count && is_filler(&all[last + 1]) &&
               all[last + 1].address == instruction_end(&all[last]))
            last++;
        if (instruction_end(&all[last]) % PADDING_ALIGNMENT == 0)
            while (i < last)
                all[++i].is_padding = true;
    }
}

void disassembly_mark_targets(struct disassembly *disassembly, const struct object *object)
{
    address_list references = {0};
    mark_decoded_references(disassembly, &references);
    ARRAY_FOREACH (range, &object->ranges)
        if (!disassembly_find(disassembly, range->start))
            mark_undecoded_references(disassembly, range, &references);
    mark_referred(disassembly, object, &references);
    free(references.items);

    ARRAY_FOREACH (entry, &object->entries)
        mark_entry_point(disassembly, *entry);
    ARRAY_FOREACH (section, &object->sections)
        if (section->may_hold_pointers && !section->executable)
            mark_pointed_to(disassembly, section);
    mark_padding(disassembly);
}
