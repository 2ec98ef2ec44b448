/* Finds where control can enter the listed code, since a patch must not span such a place. */
#include "tracer/backends/inline/x86_64/listing.h"

#include <string.h>

enum { PADDING_ALIGNMENT = 8 };

/* ADDRESS may be a guess, so one in the middle of an instruction is no entrance. */
static void mark_entrance(struct listing *listing, uint64_t address)
{
    struct instruction *instruction = listing_find(listing, address);
    if (instruction && instruction->address == address)
        instruction->is_target = instruction->is_entrance = true;
}

static void mark_listed_references(struct listing *listing, address_list *references)
{
    ARRAY_FOREACH (source, &listing->instructions) {
        if (source->displacement_offset) {
            ARRAY_PUSH(references, source->target);
            continue;
        }
        struct instruction *target = source->target ? listing_find(listing, source->target) : NULL;
        if (!target)
            continue;
        target->is_target = true;
        if (source->kind != INSTRUCTION_BRANCH && source->kind != INSTRUCTION_JUMP)
            target->is_entrance = true;
        if (target->address != source->target) /* older glibc jumps over a lock prefix */
            target->kind = INSTRUCTION_PINNED;
    }
}

/* Takes all that could be a long branch, a call or a lea for one, without decoding. */
static void mark_unlisted_references(struct listing *listing, const struct piece *piece,
                                     address_list *references)
{
    for (size_t offset = 1; offset + 4 <= piece->end - piece->start; offset++) {
        uint8_t last = piece->bytes[offset - 1], before = offset > 1 ? piece->bytes[offset - 2] : 0;
        if (last == 0xe8 || last == 0xe9 || (before == 0x0f && (last & 0xf0) == 0x80))
            mark_entrance(listing, displaced_address(piece, offset));
        else if (before == 0x8d && (last & 0xc7) == 0x05)
            ARRAY_PUSH(references, displaced_address(piece, offset));
    }
}

/* A switch's table holds offsets from its own start, and ends before the next thing referred to. */
static void mark_table(struct listing *listing, const struct object *object, uint64_t table,
                       uint64_t limit)
{
    const struct section *section = object_section(object, table);
    for (uint64_t at = table; section && at + 4 <= MIN(limit, section->end); at += 4) {
        int32_t offset;
        memcpy(&offset, section->bytes + (at - section->start), sizeof offset);
        const struct section *destination = object_section(object, table + offset);
        if (!destination || !destination->executable)
            break;
        mark_entrance(listing, table + offset);
    }
}

static int compare_addresses(const void *left, const void *right)
{
    const uint64_t *a = left, *b = right;
    return (*a > *b) - (*a < *b);
}

static void mark_referred(struct listing *listing, const struct object *object,
                          address_list *references)
{
    ARRAY_PUSH(references, UINT64_MAX);
    qsort(references->items, references->count, sizeof(uint64_t), compare_addresses);
    for (size_t i = 0; i + 1 < references->count; i++) {
        if (references->items[i] == references->items[i + 1])
            continue;
        mark_entrance(listing, references->items[i]);
        mark_table(listing, object, references->items[i], references->items[i + 1]);
    }
}

static void mark_pointed_to(struct listing *listing, const struct section *section)
{
    for (uint64_t at = roundup(section->start, 8); at + 8 <= section->end; at += 8) {
        uint64_t pointer;
        memcpy(&pointer, section->bytes + (at - section->start), sizeof pointer);
        if (pointer)
            mark_entrance(listing, pointer);
    }
}

static bool is_filler(const struct instruction *instruction)
{
    return !instruction->is_target &&
           (instruction->kind == INSTRUCTION_NOP || instruction->bytes[0] == 0xcc);
}

static void mark_padding(struct listing *listing)
{
    struct instruction *all = listing->instructions.items;
    for (size_t i = 0; i < listing->instructions.count; i++) {
        if (all[i].kind != INSTRUCTION_JUMP && all[i].kind != INSTRUCTION_LEAVE)
            continue;
        size_t last = i;
        while (last + 1 < listing->instructions.count && is_filler(&all[last + 1]) &&
               all[last + 1].address == instruction_end(&all[last]))
            last++;
        if (instruction_end(&all[last]) % PADDING_ALIGNMENT == 0)
            while (i < last)
                all[++i].is_padding = true;
    }
}

void listing_mark_targets(struct listing *listing, const struct object *object)
{
    address_list references = {0};
    mark_listed_references(listing, &references);
    ARRAY_FOREACH (piece, &object->pieces)
        if (!listing_find(listing, piece->start))
            mark_unlisted_references(listing, piece, &references);
    mark_referred(listing, object, &references);
    free(references.items);

    ARRAY_FOREACH (entry, &object->entries)
        mark_entrance(listing, *entry);
    ARRAY_FOREACH (section, &object->sections)
        if (section->may_hold_pointers && !section->executable)
            mark_pointed_to(listing, section);
    mark_padding(listing);
}
