#include "tracer/backends/inline/x86_64/listing.h"

#include <string.h>

/* Far enough to hold every short branch into a patch, and into the hop that one may need. */
enum { MARGIN = 320, LONGEST_GATE = 16 };

static bool contains(const struct piece *piece, const char *bytes)
{
    return memmem(piece->bytes, piece->end - piece->start, bytes, strlen(bytes));
}

static bool may_refer_to(const struct piece *piece, uint64_t address)
{
    for (size_t offset = 1; offset + 4 <= piece->end - piece->start; offset++)
        if (displaced_address(piece, offset) == address)
            return true;
    return false;
}

/* Bytes only rule pieces out, which saves decoding nearly all of a large program. */
static bool may_hold_site(const struct piece *piece, uint64_t gate)
{
    return contains(piece, "\x0f\x05") || contains(piece, "\xcd\x80") ||
           (gate && may_refer_to(piece, gate));
}

struct instruction *listing_find(const struct listing *listing, uint64_t address)
{
    size_t low = 0, high = listing->instructions.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        struct instruction *instruction = &listing->instructions.items[middle];
        if (address < instruction->address)
            high = middle;
        else if (address >= instruction_end(instruction))
            low = middle + 1;
        else
            return instruction;
    }
    return NULL;
}

static bool branches_sensibly(const struct listing *listing, const struct object *object,
                              const struct instruction *instruction)
{
    if (!instruction->target || instruction->displacement_offset)
        return true;
    const struct instruction *target = listing_find(listing, instruction->target);
    const struct section *section = object_section(object, instruction->target);
    return target ? target->address == instruction->target : section && section->executable;
}

/* Assembly code keeps tables among its functions, and musl's functions have no unwind entries. */
static bool reads_as_code(const struct listing *listing, const struct object *object, size_t first)
{
    const struct instruction *last = &listing->instructions.items[listing->instructions.count - 1];
    for (const struct instruction *at = &listing->instructions.items[first]; at <= last; at++)
        if (at->unlikely || !branches_sensibly(listing, object, at))
            return false;
    return !instruction_falls_through(last) || last->kind == INSTRUCTION_NOP ||
           last->kind == INSTRUCTION_CALL ||
           (last->kind == INSTRUCTION_SYSCALL &&
            constant_in_rax(&listing->instructions.items[first], last) >= 0);
}

/* The address of a system call that follows `mov $NUMBER, %eax`, or 0. */
static uint64_t find_typical_site(const struct piece *piece)
{
    for (size_t at = 0; at + 7 <= piece->end - piece->start; at++)
        if (piece->bytes[at] == 0xb8 && memcmp(piece->bytes + at + 3, "\0\0\x0f\x05", 4) == 0)
            return piece->start + at + 5;
    return 0;
}

static void decode_piece(struct listing *listing, const struct object *object,
                         const struct piece *piece)
{
    size_t first = listing->instructions.count;
    uint64_t address = piece->start;
    struct instruction instruction;
    while (address < piece->end &&
           instruction_decode(piece->bytes + (address - piece->start), piece->end - address,
                              address, &instruction)) {
        instruction.can_unwind = piece->can_unwind;
        ARRAY_PUSH(&listing->instructions, instruction);
        address += instruction.length;
    }
    if (address == piece->end && (piece->is_function || reads_as_code(listing, object, first)))
        return;
    listing->instructions.count = first;
    if (!listing->unclear)
        listing->unclear = find_typical_site(piece);
}

static bool has_site(const struct listing *listing)
{
    ARRAY_FOREACH (instruction, &listing->instructions)
        if (instruction->kind == INSTRUCTION_SYSCALL ||
            instruction->kind == INSTRUCTION_SYSCALL_32 ||
            (listing->gate && instruction->target == listing->gate))
            return true;
    return false;
}

static void decode_around_sites(struct listing *listing, const struct object *object)
{
    const struct piece *pieces = object->pieces.items;
    size_t next = 0;
    listing->instructions.count = 0;
    for (size_t i = 0; i < object->pieces.count; i++) {
        if (!may_hold_site(&pieces[i], listing->gate))
            continue;
        if (i >= next) {
            struct listing trial = {.gate = listing->gate};
            decode_piece(&trial, object, &pieces[i]);
            bool wanted = trial.unclear || has_site(&trial);
            free(trial.instructions.items);
            if (!wanted)
                continue;
        }
        for (; next < object->pieces.count && pieces[next].start < pieces[i].end + MARGIN; next++)
            if (pieces[next].end + MARGIN > pieces[i].start)
                decode_piece(listing, object, &pieces[next]);
    }
}

static bool is_exactly(const struct instruction *instruction, const char *bytes)
{
    return instruction->length == strlen(bytes) &&
           memcmp(instruction->bytes, bytes, instruction->length) == 0;
}

/* It starts with `mov (%rdi), %eax` and ends with `mov %r11, 8(%rsp); syscall; ret`. */
static void find_gate(struct listing *listing)
{
    const struct instruction *all = listing->instructions.items;
    for (size_t i = 1; i + 1 < listing->instructions.count; i++) {
        if (all[i].kind != INSTRUCTION_SYSCALL || !is_exactly(&all[i + 1], "\xc3") ||
            !is_exactly(&all[i - 1], "\x4c\x89\x5c\x24\x08"))
            continue;
        for (size_t start = i; start-- > 0 && i - start < LONGEST_GATE;) {
            if (!is_exactly(&all[start], "\x8b\x07"))
                continue;
            bool has_endbr = start > 0 && is_exactly(&all[start - 1], "\xf3\x0f\x1e\xfa");
            listing->gate = all[start - has_endbr].address;
            listing->gate_syscall = all[i].address;
            return;
        }
    }
}

struct listing listing_make(const struct object *object)
{
    struct listing listing = {0};
    decode_around_sites(&listing, object);
    find_gate(&listing);
    if (listing.gate)
        decode_around_sites(&listing, object);
    if (listing.instructions.count > 0)
        listing_mark_targets(&listing, object);
    return listing;
}
