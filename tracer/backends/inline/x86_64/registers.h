#pragma once

#include "tracer/backends/ptrace/arch.h"

#include <sys/ptrace.h>
#include <sys/user.h>

enum { SYSCALL_SIZE = 2 };

static inline bool get_registers(pid_t tid, struct user_regs_struct *registers)
{
    return ptrace(PTRACE_GETREGS, tid, 0, registers) == 0;
}

static inline bool set_registers(pid_t tid, const struct user_regs_struct *registers)
{
    return ptrace(PTRACE_SETREGS, tid, 0, registers) == 0;
}

/* Whether the kernel will step back to the system call, unless a handler makes that fail. */
static inline bool will_restart(const struct user_regs_struct *registers)
{
    return (int32_t)registers->orig_rax >= 0 && asks_for_restart((int64_t)registers->rax);
}

static inline uint64_t next_address(const struct user_regs_struct *registers)
{
    return registers->rip - (will_restart(registers) ? SYSCALL_SIZE : 0);
}
