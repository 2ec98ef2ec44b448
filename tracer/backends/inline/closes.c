#include "tracer/backends/inline/closes.h"

#include "tracer/backends/inline/machine.h"

bool closes_descriptors(const struct record *entry, struct descriptor_range *range)
{
    if (entry->kind != RECORD_ENTRY || entry->number >= CALL_NUMBERS)
        return false;
    switch (syscall_by_number(machine_abi, entry->number)->id) {
    case SYSCALL_close:
        *range = (struct descriptor_range){entry->values[0], entry->values[0]};
        return true;
    case SYSCALL_dup2:
    case SYSCALL_dup3:
        *range = (struct descriptor_range){entry->values[1], entry->values[1]};
        return true;
    case SYSCALL_close_range:
        *range = (struct descriptor_range){entry->values[0], entry->values[1]};
        return true;
    default:
        return false;
    }
}

void closes_note(struct closes *closes, struct descriptor_range range, uint64_t position)
{
    uint64_t *latest = range.first == range.last ? &closes->latest[range.first % CLOSE_SLOTS]
                                                 : &closes->latest_range;
    *latest = MAX(*latest, position + 1);
}

static void note_unread(void *closes, const struct record *record, uint64_t position)
{
    struct descriptor_range range;
    if (closes_descriptors(record, &range))
        closes_note(closes, range, position);
}

bool closed_since(struct closes *closes, const struct ring *ring, int descriptor, uint64_t position)
{
    closes->seen_to = ring_look_ahead(ring, closes->seen_to, note_unread, closes);
    return MAX(closes->latest[(unsigned)descriptor % CLOSE_SLOTS], closes->latest_range) > position;
}
