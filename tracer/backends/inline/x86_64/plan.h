/* Which instructions of an object give way to jumps.
 *
 * A site's own instruction stays, so that a blocked thread is where unwinders expect it. Every
 * instruction that leads to it, and the one after it, is moved to a stub, where a probe can be put
 * between them. */
#pragma once

#include "tracer/backends/inline/machine.h"
#include "tracer/backends/inline/x86_64/instruction.h"

enum { JUMP_SIZE = 5, SHORT_JUMP_SIZE = 2 };

struct site {
    uint64_t address, end;
    long number; /* or -1 if it varies */
    bool calls_gate;
    bool returns;
    bool moves; /* after all, for want of room around it */
};

/* Neighbouring instructions that move together. Only the first can be a branch's target. Or one
 * call, which stays so that its return address does, and is aimed at the stub. */
struct window {
    size_t first, count; /* in the plan's instructions */
    uint64_t hop;        /* where a short jump finds a long one, if none fits here; else 0 */
};

struct plan {
    const struct object *object;
    ARRAY_OF(struct site) sites;     /* by address */
    ARRAY_OF(struct window) windows; /* one that lends room to a hop comes before its borrower */
    ARRAY_OF(struct instruction) instructions;
    uint64_t gate_syscall;
    size_t stubs_size;
};

/* Whether a call with this number may have to ring the bell before it is made. */
bool may_ring_before(long number);

/* The site that holds ADDRESS, or NULL. */
const struct site *site_at(const struct plan *plan, uint64_t address);
