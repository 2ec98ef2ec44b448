/* One system call of a target. */
#pragma once

#include "tracer/core/trace.h"

struct call {
    const struct syscall_info *info;
    enum abi abi;
    long number;
    uint64_t arguments[SYSCALL_MAX_ARGUMENTS]; /* zero-extended in a 32-bit ABI */
    int64_t result;                            /* sign-extended; -errno on failure */
    /* Where it was made: just past the instruction. These tell a restart from a new call. */
    uint64_t instruction_pointer;
    uint64_t stack_pointer;
    bool selected; /* else it is seen only because an observer or a restart needs it */
    bool began_untraced;
    /* CLOCK_MONOTONIC, as close as is known to when the kernel's work began and ended. */
    int64_t start_ns;
    int64_t end_ns;
    /* Each observer's own, zero at first. A signal handler's calls may come inside this one. */
    uint64_t observed[OBSERVER_COUNT];
};

/* Sets info from the ABI and number, and turns raw registers into the call's arguments. */
void call_decode(pid_t tid, struct call *call);

/* The call that /proc shows TID asleep or stopped in. False if there is none. */
bool call_from_proc(pid_t tid, enum abi abi, struct call *call);

/* The CLONE_* flags of a call with TRAIT_CLONES; 0 for any other. */
uint64_t call_clone_flags(pid_t tid, const struct call *call);
