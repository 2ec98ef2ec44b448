/* The kernel decides on a restart after the tracer has looked, from rax and orig_rax. */
#include "tracer/backends/ptrace/arch.h"

#include "tracer/os/memory.h"

#include <errno.h>
#include <linux/audit.h>
#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/user.h>

enum { CODE_SEGMENT_32 = 0x23, CALL_INSTRUCTION_SIZE = 2, INT_0X80 = 0x80cd };

#define SET_REGISTER(tid, name, value) \
    ptrace(PTRACE_POKEUSER, tid, offsetof(struct user_regs_struct, name), (long)(value))

const bool arch_remembers_interrupted_call = true;

enum abi arch_abi_of_audit(uint32_t audit_arch)
{
    return audit_arch == AUDIT_ARCH_I386 ? ABI_I386 : ABI_X86_64;
}

static bool is_32_bit_call(pid_t tid, const struct user_regs_struct *registers)
{
    if (registers->cs == CODE_SEGMENT_32)
        return true;
    /* The syscall instruction leaves its return address in rcx; int 0x80 does not. */
    uint16_t instruction = 0;
    if (registers->rcx != registers->rip && (int64_t)registers->orig_rax >= 0)
        read_memory(tid, registers->rip - CALL_INSTRUCTION_SIZE, &instruction, sizeof instruction);
    return instruction == INT_0X80;
}

bool arch_read_call(pid_t tid, struct call *call)
{
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, tid, 0, &r) != 0)
        return false;
    if (is_32_bit_call(tid, &r))
        *call = (struct call){
            .abi = ABI_I386,
            .arguments = {(uint32_t)r.rbx, (uint32_t)r.rcx, (uint32_t)r.rdx, (uint32_t)r.rsi,
                          (uint32_t)r.rdi, (uint32_t)r.rbp},
            .result = (int32_t)r.rax,
        };
    else
        *call = (struct call){
            .abi = ABI_X86_64,
            .arguments = {r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9},
            .result = (int64_t)r.rax,
        };
    call->number = (int32_t)r.orig_rax;
    call->instruction_pointer = r.rip;
    call->stack_pointer = r.rsp;
    return true;
}

bool arch_call_has_returned(const struct call *call)
{
    return call->result != -ENOSYS;
}

void arch_set_exit_result(pid_t tid, int64_t result)
{
    SET_REGISTER(tid, rax, result);
}

void arch_replace_call(pid_t tid, long number)
{
    SET_REGISTER(tid, orig_rax, number);
}

bool arch_reenter_call(pid_t tid, const struct call *call)
{
    /* In one request, so that lattrace cannot die half way. */
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, tid, 0, &registers) != 0)
        return false;
    registers.orig_rax = -1;
    registers.rax = call->number;
    registers.rip -= CALL_INSTRUCTION_SIZE;
    return ptrace(PTRACE_SETREGS, tid, 0, &registers) == 0;
}

void arch_set_first_argument(pid_t tid, enum abi abi, uint64_t value, bool at_entry)
{
    (void)at_entry;
    if (abi == ABI_I386)
        SET_REGISTER(tid, rbx, value);
    else
        SET_REGISTER(tid, rdi, value);
}

bool arch_read_interrupted_call(pid_t tid, const struct call *known, struct call *call)
{
    (void)known;
    return arch_read_call(tid, call) && call->number >= 0;
}

void arch_restart_call(pid_t tid, const struct call *call, int restart_code)
{
    (void)call;
    SET_REGISTER(tid, rax, -restart_code);
}

void arch_end_call(pid_t tid, const struct call *call, int64_t result)
{
    (void)call;
    SET_REGISTER(tid, rax, result);
    /* So that the next stop does not find the call again. */
    SET_REGISTER(tid, orig_rax, -1);
}
