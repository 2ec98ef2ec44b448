#include "tracer/backends/inline/eligibility.h"

#include "tracer/backends/inline/machine.h"
#include "tracer/os/proc.h"
#include "tracer/os/worker.h"

#include <errno.h>
#include <linux/kcmp.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

const char *find_restriction(pid_t tid)
{
    struct proc_status status;
    if (proc_status(tid, &status) && status.seccomp_mode != 0)
        return HAS_FILTER;
    return proc_abi(tid) == machine_abi ? NULL : "it is 32-bit code";
}

enum { FILTER_SEARCH_MS = 500 };

struct filter_search {
    struct job *job;
    pid_list tids;
    const char *reason;
};

static void search_for_filter(void *data)
{
    struct filter_search *search = data;
    struct proc_status status;
    ARRAY_FOREACH (tid, &search->tids) {
        if (proc_status(*tid, &status))
            search->reason = status.seccomp_mode ? HAS_FILTER : search->reason;
        else if (errno != ENOENT && errno != ESRCH)
            search->reason = STATUS_UNKNOWN;
    }
}

static void free_filter_search(void *data)
{
    free(((struct filter_search *)data)->tids.items);
    free(data);
}

struct filter_search *filter_search_start(const struct process *process)
{
    struct filter_search *search = NEW(struct filter_search);
    const struct thread *thread;
    LIST_FOREACH (thread, &process->threads, siblings)
        ARRAY_PUSH(&search->tids, thread->identity.tid);
    struct job *job = job_start((struct work){search_for_filter, free_filter_search, search});
    if (!job)
        return NULL;
    search->job = job;
    return search;
}

const char *filter_search_finish(struct filter_search *search)
{
    if (!search)
        return STATUS_UNKNOWN;
    if (!job_finish(search->job, FILTER_SEARCH_MS)) {
        job_abandon(search->job);
        return STATUS_UNKNOWN;
    }
    const char *reason = search->reason;
    free_filter_search(search);
    return reason;
}

static long compare_memory(pid_t one, pid_t other)
{
    return syscall(SYS_kcmp, one, other, KCMP_VM, 0, 0);
}

bool may_share_memory(pid_t one, pid_t other)
{
    return compare_memory(one, other) <= 0;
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

struct sharer_search {
    pid_t pid, tid;
    bool found;
};

/* By a live thread, as a main thread that has exited has no address space, like a kernel thread. */
static void search_for_sharer(void *data)
{
    struct sharer_search *search = data;
    pid_list all = proc_list_processes();
    /* Compare twice, as a vfork may end in between. */
    ARRAY_FOREACH (other, &all)
        search->found |= *other != search->pid && compare_memory(search->tid, *other) == 0 &&
                         !waits_for_vfork(search->pid) && compare_memory(search->tid, *other) == 0;
    free(all.items);
}

const char *find_memory_sharer(pid_t pid, pid_t tid)
{
    struct sharer_search search = {.pid = pid, .tid = tid};
    /* kcmp waits for any process that is in the middle of an exec. */
    if (!run_on_copy(tid, RESOURCE_SEARCH, search_for_sharer, &search, sizeof search))
        return "it could not be told in time whether another process shares its memory";
    return search.found ? SHARES_MEMORY : NULL;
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
