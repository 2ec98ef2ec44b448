#include "tracer/backends/inline/closes.h"

#include "tracer/backends/inline/machine.h"

void closes_note(struct closes *closes, struct descriptor_range range, uint64_t position)
{
    uint64_t *latest = range.first == range.last ? &closes->latest[range.first % CLOSE_SLOTS]
                                                 : &closes->latest_range;
    *latest = MAX(*latest, position + 1);
}

static void note_unread(void *closes, const struct record *record, uint64_t position)
{
    struct descriptor_range range;
    if (record->kind == RECORD_ENTRY && record->number < CALL_NUMBERS &&
        syscall_closed_descriptors(syscall_by_number(machine_abi, record->number), record->values,
                                   &range))
        closes_note(closes, range, position);
}

bool closed_since(struct closes *closes, const struct ring *ring, int descriptor, uint64_t position)
{
    closes->seen_to = ring_look_ahead(ring, closes->seen_to, note_unread, closes);
    return MAX(closes->latest[(unsigned)descriptor % CLOSE_SLOTS], closes->latest_range) > position;
}
