/* A stopped tracee's registers, as far as they concern its system call. */
#pragma once

#include "tracer/core/call.h"

/* Results that tell the kernel to run a call again. No program sees them. */
enum {
    ERESTARTSYS = 512,
    ERESTARTNOINTR = 513,
    ERESTARTNOHAND = 514,
    ERESTART_RESTARTBLOCK = 516,
};

static inline bool asks_for_restart(int64_t result)
{
    return (result <= -ERESTARTSYS && result >= -ERESTARTNOHAND) ||
           result == -ERESTART_RESTARTBLOCK;
}

/* Whether a call that was interrupted unseen can still be told from the registers. */
extern const bool arch_remembers_interrupted_call;

enum abi arch_abi_of_audit(uint32_t audit_arch);

/* At a syscall, seccomp or fork stop. Fills in where the thread is; on exit the result; on entry
 * what call_decode needs. */
bool arch_read_call(pid_t tid, struct call *call);
/* Whether those registers alone show that the stop is an exit. */
bool arch_call_has_returned(const struct call *call);
void arch_set_exit_result(pid_t tid, int64_t result);
/* At an entry stop. With a NUMBER of -1 nothing runs, and the call fails with ENOSYS. */
void arch_replace_call(pid_t tid, long number);
/* At an entry stop, sends the thread back to make CALL again, if that can be done. */
bool arch_reenter_call(pid_t tid, const struct call *call);
/* Past the entry, this is skipped where the result has taken the argument's register. */
void arch_set_first_argument(pid_t tid, enum abi abi, uint64_t value, bool at_entry);

/* At a stop on the way to signal delivery. False unless the thread is leaving a call. KNOWN is the
 * call that it was last seen in, or NULL. */
bool arch_read_interrupted_call(pid_t tid, const struct call *known, struct call *call);
/* At such a stop, has CALL run again with the same arguments, or return RESULT. */
void arch_restart_call(pid_t tid, const struct call *call, int restart_code);
void arch_end_call(pid_t tid, const struct call *call, int64_t result);
