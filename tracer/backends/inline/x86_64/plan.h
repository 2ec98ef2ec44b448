/* Chooses the instructions of an object to replace with jumps. A syscall instruction stays in
 * place, so that a blocked thread is where unwinders expect it. Every instruction that leads to it,
 * and the one after it, is moved to a stub, which also holds the probe. */
#pragma once

#include "tracer/backends/inline/machine.h"
#include "tracer/backends/inline/x86_64/instruction.h"

enum { JUMP_SIZE = 5, SHORT_JUMP_SIZE = 2 };

struct syscall_site {
    uint64_t address, end;
    long number; /* or -1 if it varies */
    bool calls_syscall_cp;
    bool returns;
    bool moves; /* the syscall itself moves to a stub, as there is no space around it */
};

/* Adjacent instructions that move to one stub. Only the first can be a branch target. A window can
 * also be one call instruction, which is redirected in place to keep its return address. */
struct window {
    size_t first, count; /* in the plan's instructions */
    uint64_t trampoline; /* if only a short jump fits here, the long jump it leads to; else 0 */
    uint8_t original[JUMP_SIZE], trampoline_original[JUMP_SIZE];
};

struct plan {
    ARRAY_OF(struct syscall_site) sites; /* by address */
    ARRAY_OF(struct window) windows; /* one that holds a trampoline precedes the one that uses it */
    ARRAY_OF(struct instruction) instructions;
    uint8_t *code; /* the bytes of those */
    uint64_t cp_syscall;
    size_t stubs_size;
};

/* Whether a probe may have to notify lattrace before a call with this number. */
bool may_notify_before(long number);

/* The site that holds ADDRESS, or NULL. */
const struct syscall_site *site_at(const struct plan *plan, uint64_t address);
