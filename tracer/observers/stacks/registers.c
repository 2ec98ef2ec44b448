#include "tracer/observers/stacks/registers.h"

#include "tracer/os/memory.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

union register_set {
    struct user_regs_struct native;
    uint32_t compat[18];
};

#ifdef __x86_64__

static const struct architecture native = {ABI_X86_64, 8, {16, 7, 6, 3, 5}, UINT64_MAX};
static const struct architecture compat = {ABI_I386, 4, {8, 4, 5, 3, 1}, UINT32_MAX};

static struct registers from_native(pid_t tid, const struct user_regs_struct *set)
{
    (void)tid;
    return (struct registers){
        &native, {set->rip, set->rsp, set->rbp, set->rbx, set->rdi}, (long)set->orig_rax};
}

static struct registers from_compat(const uint32_t *set)
{
    enum { EBX = 0, ECX = 1, EBP = 5, ORIG_EAX = 11, EIP = 12, ESP = 15 };
    return (struct registers){
        &compat, {set[EIP], set[ESP], set[EBP], set[EBX], set[ECX]}, (int32_t)set[ORIG_EAX]};
}

bool follows_call(struct pages *pages, uint64_t address)
{
    enum { DIRECT_CALL = 0xe8, GROUP_5 = 0xff, OPERATION_BITS = 0x38, INDIRECT_CALL = 0x10 };
    uint8_t code[7];
    if (!pages_read(pages, address - sizeof code, code, sizeof code))
        return false;
    for (size_t i = 0; i + 1 < sizeof code; i++) {
        if (code[i] == GROUP_5 && (code[i + 1] & OPERATION_BITS) == INDIRECT_CALL)
            return true;
    }
    return code[sizeof code - 5] == DIRECT_CALL;
}

bool follows_system_call(pid_t tid, uint64_t address, long *number)
{
    enum { SYSCALL = 0x050f, INT_80 = 0x80cd, MOVE_TO_EAX = 0xb8, CLEAR_EAX = 0xc031 };
    struct __attribute__((packed)) {
        uint8_t opcode;
        uint16_t low, high;
        uint16_t entry;
    } code = {0};
    read_memory(tid, address - sizeof code, &code, sizeof code);
    if (code.entry != SYSCALL)
        return code.entry == INT_80;
    if (code.opcode == MOVE_TO_EAX && code.high == 0)
        *number = code.low;
    else if (code.high == CLEAR_EAX)
        *number = 0;
    return true;
}

#else

#define SVC UINT32_C(0xd4000001)

/* Pointer authentication signs return addresses in their top bits. */
static const struct architecture native = {
    ABI_AARCH64, 8, {32, 31, 29, 30, 19}, (UINT64_C(1) << 48) - 1};
static const struct architecture compat = {ABI_ARM, 4, {15, 13, 11, 14, 7}, UINT32_MAX - 1};

static struct registers from_native(pid_t tid, const struct user_regs_struct *set)
{
    /* At a PTRACE_INTERRUPT stop the kernel has cleared the call's number, and may have moved the
     * PC back to the svc to restart it. */
    uint32_t code[2] = {0};
    read_memory(tid, set->pc - sizeof code[0], code, sizeof code);
    return (struct registers){&native,
                              {set->pc, set->sp, set->regs[29], set->regs[30], set->regs[19]},
                              code[0] == SVC || code[1] == SVC ? (long)set->regs[8] : -1};
}

static struct registers from_compat(const uint32_t *set)
{
    enum { SP = 13, LR = 14, PC = 15 };
    return (struct registers){&compat, {set[PC], set[SP], 0, set[LR], 0}, -1};
}

bool follows_call(struct pages *pages, uint64_t address)
{
    uint32_t code;
    if (!pages_read(pages, address - sizeof code, &code, sizeof code))
        return false;
    bool direct = (code & 0xfc000000) == 0x94000000;
    bool through_register = (code & 0xfefff000) == 0xd63f0000;
    return direct || through_register;
}

bool follows_system_call(pid_t tid, uint64_t address, long *number)
{
    uint32_t code = 0;
    (void)number;
    read_memory(tid, address - sizeof code, &code, sizeof code);
    return code == SVC;
}

#endif

const struct architecture *architecture_of(enum abi abi)
{
    return abi == compat.abi ? &compat : &native;
}

bool registers_read(pid_t tid, struct registers *registers)
{
    union register_set set;
    struct iovec buffer = {&set, sizeof set};
    if (ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &buffer) != 0)
        return false;
    *registers = buffer.iov_len == sizeof set.native ? from_native(tid, &set.native)
                                                     : from_compat(set.compat);
    return true;
}

enum slot slot_of_dwarf_number(const struct architecture *architecture, uint64_t number)
{
    enum slot slot = SLOT_IP;
    while (slot < SLOT_COUNT && (uint64_t)architecture->dwarf_numbers[slot] != number)
        slot++;
    return slot;
}
