#include "tracer/backends/inline/eligibility.h"

#include "tracer/backends/inline/machine.h"
#include "tracer/os/proc.h"

#include <linux/kcmp.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

bool has_seccomp_filter(pid_t tid)
{
    struct proc_status status;
    return proc_status(tid, &status) && status.seccomp_mode != 0;
}

static bool share_address_space(pid_t one, pid_t other)
{
    return one != other && syscall(SYS_kcmp, one, other, KCMP_VM, 0, 0) == 0;
}

static bool waits_for_vfork(pid_t pid)
{
    pid_list tids = proc_list_threads(pid);
    bool found = false;
    ARRAY_FOREACH (tid, &tids) {
        struct proc_syscall seen;
        if (!proc_syscall(*tid, &seen))
            continue;
        enum syscall_id id = syscall_by_number(machine_abi, seen.number)->id;
        found |= id == SYSCALL_vfork || id == SYSCALL_clone || id == SYSCALL_clone3;
    }
    free(tids.items);
    return found;
}

bool shares_memory(pid_t pid)
{
    pid_list all = proc_list_processes();
    bool found = false;
    /* Compare twice, as a vfork may end in between. */
    ARRAY_FOREACH (other, &all)
        found = found || (share_address_space(pid, *other) && !waits_for_vfork(pid) &&
                          share_address_space(pid, *other));
    free(all.items);
    return found;
}

static bool runs_untraced(pid_t tid)
{
    struct proc_status status;
    struct proc_stat stat;
    if (!proc_status(tid, &status) || status.tracer || status.state == 'Z' || status.state == 'X')
        return false;
    /* io_uring's threads never leave the kernel. */
    return proc_thread_stat(tid, &stat) && strncmp(stat.name, "iou-", 4) != 0;
}

bool has_untraced_thread(const struct process *process)
{
    pid_list tids = proc_list_threads(process->identity.pid);
    bool found = false;
    if (tids.count != process->thread_count)
        ARRAY_FOREACH (tid, &tids)
            found = found || runs_untraced(*tid);
    free(tids.items);
    return found;
}
