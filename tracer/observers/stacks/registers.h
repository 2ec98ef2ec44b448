/* The few registers that finding a caller depends on. */
#pragma once

#include "syscalls/syscalls.h"
#include "tracer/observers/stacks/pages.h"

#include <sys/types.h>

/* The extra two are rbx and rdi on x86-64, and the link register and x19 on aarch64. They hold the
 * frame's address or the return address in the dynamic linker's resolver, vfork and aarch64 leaves.
 */
enum slot { SLOT_IP, SLOT_SP, SLOT_FP, SLOT_EXTRA, SLOT_SECOND_EXTRA, SLOT_COUNT };

struct architecture {
    enum abi abi;
    unsigned word_size;
    int dwarf_numbers[SLOT_COUNT];
    uint64_t code_address_mask;
};

struct registers {
    const struct architecture *architecture;
    uint64_t values[SLOT_COUNT];
    long call_number; /* of the system call that the thread is in or just leaving, or -1 */
};

const struct architecture *architecture_of(enum abi abi);

/* Of a stopped tracee. */
bool registers_read(pid_t tid, struct registers *registers);

/* Whether the instruction before ADDRESS could be a call. */
bool follows_call(struct pages *pages, uint64_t address);

/* Whether it is a system call. Sets *NUMBER if the code just before shows which. */
bool follows_system_call(pid_t tid, uint64_t address, long *number);

/* SLOT_COUNT if that register is not kept. */
enum slot slot_of_dwarf_number(const struct architecture *architecture, uint64_t number);
