/* The decoded code around an object's system calls. */
#pragma once

#include "tracer/backends/inline/object.h"
#include "tracer/backends/inline/x86_64/instruction.h"

struct disassembly {
    ARRAY_OF(struct instruction) instructions; /* by address, with holes */
    /* All cancellation points share one routine, here called syscall_cp: __syscall_cp_asm in musl,
     * and __syscall_cancel_arch since glibc 2.41. A thread is cancelled only if the signal finds it
     * in that routine, so the routine is not patched, and probes go around the calls to it. */
    uint64_t syscall_cp, cp_syscall; /* or 0 */
    uint64_t ambiguous_syscall;      /* a system call in bytes that may not be code, or 0 */
};

struct disassembly disassembly_make(const struct object *object);

/* The instruction that holds ADDRESS, or NULL. */
struct instruction *disassembly_find(const struct disassembly *disassembly, uint64_t address);

/* Sets is_target, is_entry_point and is_padding. When in doubt, it assumes an entry point. */
void disassembly_mark_targets(struct disassembly *disassembly, const struct object *object);

/* The target of the 32-bit displacement at OFFSET in RANGE, if that ends an instruction. */
static inline uint64_t displaced_address(const struct code_range *range, size_t offset)
{
    int32_t displacement;
    __builtin_memcpy(&displacement, range->bytes + offset, sizeof displacement);
    return range->start + offset + sizeof displacement + displacement;
}
