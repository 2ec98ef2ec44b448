/* The kernel rewinds an interrupted call before the tracer looks, and forgets it. The result has
 * taken the first argument's register, so only a call that was seen before can be restarted. */
#include "tracer/backends/ptrace/arch.h"

#include <elf.h>
#include <errno.h>
#include <linux/audit.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

enum { ARM_NUMBER = 7, ARM_SP = 13, ARM_PC = 15, ARM_CPSR = 16, ARM_THUMB = 1 << 5, NUMBER = 8 };

struct registers {
    struct iovec buffer;
    union {
        struct user_regs_struct wide;
        uint32_t narrow[18];
    };
};

const bool arch_remembers_interrupted_call = false;

enum abi arch_abi_of_audit(uint32_t audit_arch)
{
    return audit_arch == AUDIT_ARCH_ARM ? ABI_ARM : ABI_AARCH64;
}

static bool read_registers(pid_t tid, struct registers *registers)
{
    registers->buffer = (struct iovec){&registers->wide, sizeof registers->wide};
    return ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &registers->buffer) == 0;
}

static bool is_narrow(const struct registers *registers)
{
    return registers->buffer.iov_len == sizeof registers->narrow;
}

static uint64_t instruction_size(const struct registers *registers)
{
    return is_narrow(registers) && (registers->narrow[ARM_CPSR] & ARM_THUMB) ? 2 : 4;
}

static struct call decode(const struct registers *registers)
{
    const uint32_t *r = registers->narrow;
    const unsigned long long *x = registers->wide.regs;
    if (is_narrow(registers))
        return (struct call){.abi = ABI_ARM,
                             .number = r[ARM_NUMBER],
                             .arguments = {r[0], r[1], r[2], r[3], r[4], r[5]},
                             .result = (int32_t)r[0],
                             .instruction_pointer = r[ARM_PC],
                             .stack_pointer = r[ARM_SP]};
    return (struct call){.abi = ABI_AARCH64,
                         .number = (int32_t)x[NUMBER],
                         .arguments = {x[0], x[1], x[2], x[3], x[4], x[5]},
                         .result = (int64_t)x[0],
                         .instruction_pointer = registers->wide.pc,
                         .stack_pointer = registers->wide.sp};
}

/* Sets the first register and, unless PAST_CALL is 0, the program counter. */
static void set_result_and_pc(pid_t tid, uint64_t value, uint64_t past_call, bool rewind)
{
    struct registers registers;
    if (!read_registers(tid, &registers))
        return;
    uint64_t pc = past_call ? past_call - (rewind ? instruction_size(&registers) : 0)
                            : decode(&registers).instruction_pointer;
    if (is_narrow(&registers)) {
        registers.narrow[0] = value;
        registers.narrow[ARM_PC] = pc;
    } else {
        registers.wide.regs[0] = value;
        registers.wide.pc = pc;
    }
    ptrace(PTRACE_SETREGSET, tid, NT_PRSTATUS, &registers.buffer);
}

bool arch_read_call(pid_t tid, struct call *call)
{
    struct registers registers;
    if (!read_registers(tid, &registers))
        return false;
    *call = decode(&registers);
    return true;
}

bool arch_call_has_returned(UNUSED const struct call *call)
{
    return false;
}

void arch_set_exit_result(pid_t tid, int64_t result)
{
    set_result_and_pc(tid, result, 0, false);
}

void arch_replace_call(pid_t tid, long number)
{
    int narrow_number = (int)number;
    struct iovec buffer = {&narrow_number, sizeof narrow_number};
    ptrace(PTRACE_SETREGSET, tid, NT_ARM_SYSTEM_CALL, &buffer);
    struct registers registers;
    if (number < 0) {
        arch_set_exit_result(tid, -ENOSYS);
    } else if (read_registers(tid, &registers) && !is_narrow(&registers)) {
        /* The program may count on finding its own number there afterwards. */
        registers.wide.regs[NUMBER] = number;
        ptrace(PTRACE_SETREGSET, tid, NT_PRSTATUS, &registers.buffer);
    }
}

bool arch_reenter_call(pid_t tid, const struct call *call)
{
    /* That takes two requests here, and dying between them would run the call twice or never. */
    (void)tid;
    (void)call;
    return false;
}

void arch_set_first_argument(pid_t tid, enum abi abi, uint64_t value, bool at_entry)
{
    (void)abi;
    if (at_entry)
        set_result_and_pc(tid, value, 0, false);
}

bool arch_read_interrupted_call(pid_t tid, const struct call *known, struct call *call)
{
    struct registers registers;
    if (!known || !read_registers(tid, &registers))
        return false;
    struct call now = decode(&registers);
    bool rewound =
        now.instruction_pointer + instruction_size(&registers) == known->instruction_pointer;
    if (now.stack_pointer != known->stack_pointer ||
        (!rewound && now.instruction_pointer != known->instruction_pointer))
        return false;
    *call = *known;
    /* Which kind of restart it is cannot be seen, so assume the one that needs most care. */
    call->result = rewound ? -ERESTART_RESTARTBLOCK : now.result;
    return true;
}

void arch_restart_call(pid_t tid, const struct call *call, int restart_code)
{
    (void)restart_code;
    set_result_and_pc(tid, call->arguments[0], call->instruction_pointer, true);
}

void arch_end_call(pid_t tid, const struct call *call, int64_t result)
{
    set_result_and_pc(tid, result, call->instruction_pointer, false);
}
