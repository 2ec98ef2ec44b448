#include "tracer/backends/ptrace/own_filter.h"

#include "tracer/os/proc.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ptrace.h>

static bool jump_is_taken(uint16_t code, uint32_t accumulator, uint32_t operand)
{
    switch (BPF_OP(code)) {
    case BPF_JEQ:
        return accumulator == operand;
    case BPF_JGT:
        return accumulator > operand;
    case BPF_JGE:
        return accumulator >= operand;
    default:
        return accumulator & operand;
    }
}

/* Follows the path that depends only on the ABI and the number. Any other path may forbid. */
static bool allows(const struct sock_filter *program, size_t length, uint32_t arch, uint32_t number)
{
    uint32_t accumulator = 0;
    for (const struct sock_filter *at = program; at < program + length; at++) {
        if (at->code == (BPF_LD | BPF_W | BPF_ABS) &&
            at->k <= offsetof(struct seccomp_data, arch)) {
            accumulator = at->k == offsetof(struct seccomp_data, nr) ? number : arch;
        } else if (at->code == (BPF_ALU | BPF_AND | BPF_K)) {
            accumulator &= at->k;
        } else if (at->code == (BPF_JMP | BPF_JA)) {
            at += at->k;
        } else if (BPF_CLASS(at->code) == BPF_JMP && BPF_SRC(at->code) == BPF_K) {
            at += jump_is_taken(at->code, accumulator, at->k) ? at->jt : at->jf;
        } else {
            uint32_t action = at->k & SECCOMP_RET_ACTION_FULL;
            return at->code == (BPF_RET | BPF_K) &&
                   (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG);
        }
    }
    return false;
}

bool own_filter_may_forbid(pid_t tid, enum abi abi, long number)
{
    static const uint32_t audit_arches[] = {[ABI_X86_64] = AUDIT_ARCH_X86_64,
                                            [ABI_I386] = AUDIT_ARCH_I386,
                                            [ABI_X32] = AUDIT_ARCH_X86_64,
                                            [ABI_AARCH64] = AUDIT_ARCH_AARCH64,
                                            [ABI_ARM] = AUDIT_ARCH_ARM};
    struct proc_status status;
    if (!proc_status(tid, &status) || status.seccomp_mode == SECCOMP_MODE_DISABLED)
        return false;
    AUTO_FREE struct sock_filter *program = allocated(calloc(BPF_MAXINSNS, sizeof *program));
    for (long index = 0;; index++) {
        long length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, program);
        if (length < 0)
            return errno != ENOENT && has_foreign_filter(&status);
        if (!allows(program, length, audit_arches[abi], number))
            return true;
    }
}
