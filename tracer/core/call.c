#include "tracer/core/call.h"

#include "tracer/os/memory.h"
#include "tracer/os/proc.h"

#include <sched.h>
#include <string.h>

/* i386 has most socket and System V calls behind two multiplexers. */
static void unpack_subcall(pid_t tid, struct call *call, const struct syscall_info *subcall)
{
    uint64_t *arguments = call->arguments;
    uint32_t words[SYSCALL_MAX_ARGUMENTS] = {0};
    if (call->info->id == SYSCALL_socketcall) {
        read_memory(tid, arguments[1], words, sizeof words);
    } else {
        bool operates = subcall->id == SYSCALL_semop || subcall->id == SYSCALL_semtimedop ||
                        subcall->id == SYSCALL_msgsnd || subcall->id == SYSCALL_msgrcv;
        words[0] = arguments[1];
        words[1] = arguments[operates ? 4 : 2];
        words[2] = arguments[operates ? 2 : 3];
        words[3] = arguments[subcall->id == SYSCALL_semtimedop ? 5 : 3];
    }
    call->info = subcall;
    for (int i = 0; i < SYSCALL_MAX_ARGUMENTS; i++)
        arguments[i] = words[i];
}

void call_decode(pid_t tid, struct call *call)
{
    call->info = syscall_by_number(call->abi, call->number);
    if (call->abi == ABI_I386 || call->abi == ABI_ARM) {
        for (int i = 0; i < SYSCALL_MAX_ARGUMENTS; i++)
            call->arguments[i] = (uint32_t)call->arguments[i];
    }
    const struct syscall_info *subcall = syscall_subcall(call->info, call->arguments[0]);
    if (subcall)
        unpack_subcall(tid, call, subcall);
}

/* /proc does not say which call restart_syscall continues, but only four can be meant. */
static const struct syscall_info *restarted_call(pid_t tid, const struct call *call)
{
    /* A clock id is small where the others have a pointer. */
    if (call->arguments[0] < 4096)
        return syscall_by_id(SYSCALL_clock_nanosleep);
    AUTO_FREE char *wchan = proc_read(tid, "wchan");
    if (!wchan || wchan[0] == '0' || strstr(wchan, "stop") || strstr(wchan, "signal"))
        return call->info;
    return syscall_by_id(strstr(wchan, "poll")    ? SYSCALL_poll
                         : strstr(wchan, "futex") ? SYSCALL_futex
                                                  : SYSCALL_nanosleep);
}

bool call_from_proc(pid_t tid, enum abi abi, struct call *call)
{
    struct proc_syscall seen;
    if (!proc_syscall(tid, &seen))
        return false;
    *call = (struct call){.abi = abi,
                          .number = seen.number,
                          .instruction_pointer = seen.instruction_pointer,
                          .stack_pointer = seen.stack_pointer};
    memcpy(call->arguments, seen.arguments, sizeof call->arguments);
    call_decode(tid, call);
    if (call->info->id == SYSCALL_restart_syscall)
        call->info = restarted_call(tid, call);
    return true;
}

uint64_t call_clone_flags(pid_t tid, const struct call *call)
{
    uint64_t flags = 0;
    if (call->info->id == SYSCALL_clone3)
        read_memory(tid, call->arguments[0], &flags, sizeof flags);
    else if (call->info->id == SYSCALL_clone)
        flags = call->arguments[0];
    else if (call->info->id == SYSCALL_vfork)
        flags = CLONE_VM | CLONE_VFORK;
    return flags;
}
