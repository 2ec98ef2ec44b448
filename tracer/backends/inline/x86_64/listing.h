/* The decoded code around an object's system calls. */
#pragma once

#include "tracer/backends/inline/object.h"
#include "tracer/backends/inline/x86_64/instruction.h"

struct listing {
    ARRAY_OF(struct instruction) instructions; /* by address, with holes */
    /* In musl and in glibc since 2.41, cancellable calls share one routine, the gate. A thread is
     * cancelled only if the signal finds it there, so it is left whole, and calls to it are timed.
     */
    uint64_t gate, gate_syscall; /* or 0 */
    uint64_t unclear;            /* a system call in bytes that may not be code, or 0 */
};

struct listing listing_make(const struct object *object);

/* The instruction that holds ADDRESS, or NULL. */
struct instruction *listing_find(const struct listing *listing, uint64_t address);

/* Sets is_target, is_entrance and is_padding. Where it cannot tell, it errs toward entrances. */
void listing_mark_targets(struct listing *listing, const struct object *object);

/* Where the 32-bit displacement at OFFSET in PIECE leads, if it ends an instruction. */
static inline uint64_t displaced_address(const struct piece *piece, size_t offset)
{
    int32_t displacement;
    __builtin_memcpy(&displacement, piece->bytes + offset, sizeof displacement);
    return piece->start + offset + sizeof displacement + displacement;
}
