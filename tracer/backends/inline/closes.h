/* When each descriptor was last closed. A label read from /proc now must not be given to a call
 * that used the same descriptor number before it was closed. */
#pragma once

#include "tracer/backends/inline/ring.h"

enum { CLOSE_SLOTS = 1024 };

struct closes {
    /* One past the ring position of the latest close. Descriptors share slots. */
    uint64_t latest[CLOSE_SLOTS];
    uint64_t latest_range;
    uint64_t seen_to;
};

void closes_note(struct closes *closes, struct descriptor_range range, uint64_t position);

/* Looks through RING's unread records too. */
bool closed_since(struct closes *closes, const struct ring *ring, int descriptor,
                  uint64_t position);
