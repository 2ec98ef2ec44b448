#include "tracer/observers/targets/holders.h"

#include "base/clock.h"
#include "base/lookup.h"
#include "tracer/observers/targets/links.h"
#include "tracer/os/memory.h"
#include "tracer/os/proc.h"
#include "tracer/os/worker.h"

#include <dirent.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A scan is cached for this many times its duration, since tracees wait while it runs. */
enum { LIFETIME_FACTOR = 20 };

struct open_file {
    uint64_t link_hash;
    pid_t pid;
    int descriptor;
};

struct holders {
    int64_t timeout_ns;
    ARRAY_OF(struct open_file) files;
    int64_t files_expire_ns;
    char *locks;
    int64_t locks_expire_ns;
};

/* It is made on a worker, which has HOLDERS to itself meanwhile. */
struct search {
    struct holders *holders;
    const struct syscall_info *call;
    pid_t pid, tid;
    int descriptor;
    uint64_t inode;
    pid_t found;
};

struct holders *holders_new(int64_t timeout_ns)
{
    struct holders *holders = NEW(struct holders);
    holders->timeout_ns = timeout_ns;
    return holders;
}

void holders_free(struct holders *holders)
{
    free(holders->files.items);
    free(holders->locks);
    free(holders);
}

static int64_t expiry(int64_t start_ns)
{
    return start_ns + (now_ns() - start_ns) * LIFETIME_FACTOR;
}

static void list_files_of(struct holders *holders, pid_t pid, int64_t deadline)
{
    AUTO_FREE char *path = format_text("/proc/%d/fd", pid);
    DIR *directory = opendir(path);
    if (!directory)
        return;
    for (struct dirent *entry; now_ns() < deadline && (entry = readdir(directory));) {
        char link[PATH_MAX];
        ssize_t length = readlinkat(dirfd(directory), entry->d_name, link, sizeof link);
        if (length > 0 && (link[0] == '/' || link[0] == 'p'))
            ARRAY_PUSH(&holders->files, (struct open_file){hash_bytes(link, length, 0), pid,
                                                           (int)strtol(entry->d_name, NULL, 10)});
    }
    closedir(directory);
}

static int compare_distance(const void *left, const void *right, void *centre)
{
    pid_t pid = *(const pid_t *)centre;
    return abs(*(const pid_t *)left - pid) - abs(*(const pid_t *)right - pid);
}

/* Those started at about the same time as PID come first: they are its likeliest partners. */
static void list_open_files(struct holders *holders, pid_t pid)
{
    int64_t start = now_ns();
    if (start < holders->files_expire_ns)
        return;
    holders->files.count = 0;
    pid_list processes = proc_list_processes();
    if (processes.count)
        qsort_r(processes.items, processes.count, sizeof pid, compare_distance, &pid);
    ARRAY_FOREACH (process, &processes)
        if (*process != getpid() && now_ns() < start + holders->timeout_ns)
            list_files_of(holders, *process, start + holders->timeout_ns);
    free(processes.items);
    holders->files_expire_ns = expiry(start);
}

static bool reads(pid_t pid, int descriptor)
{
    int flags = descriptor_flags(pid, descriptor);
    return flags >= 0 && (flags & O_ACCMODE) != O_WRONLY;
}

static bool writes(pid_t pid, int descriptor)
{
    int flags = descriptor_flags(pid, descriptor);
    return flags >= 0 && (flags & O_ACCMODE) != O_RDONLY;
}

static bool has_lock(pid_t pid, int descriptor)
{
    AUTO_FREE char *info = descriptor_info(pid, descriptor);
    return info && proc_field(info, "lock");
}

/* Finds a process that has the same file open and passes TEST: PREFERRED if possible, and the
 * waiting process itself only as a last resort. */
static pid_t find_sharer(const struct search *search, bool (*test)(pid_t pid, int descriptor),
                         pid_t preferred)
{
    struct holders *holders = search->holders;
    AUTO_FREE char *name = format_text("fd/%d", search->descriptor);
    AUTO_FREE char *link = proc_link(search->tid, name);
    if (!link)
        return 0;
    list_open_files(holders, search->pid);
    uint64_t hash = hash_bytes(link, strlen(link), 0);
    pid_t found = 0;
    ARRAY_FOREACH (file, &holders->files) {
        if (file->link_hash == hash && (!found || found == search->pid || file->pid == preferred) &&
            descriptor_stat(file->pid, file->descriptor).inode == search->inode &&
            test(file->pid, file->descriptor))
            found = file->pid;
    }
    return found;
}

/* In /proc/locks, a line such as "1: FLOCK ADVISORY WRITE 16950 fe:00:1234 0 EOF" is followed by
 * one with "->" for each waiter. The device is left out, as stat may give another. */
static pid_t listed_holder(char *locks, pid_t waiter, uint64_t inode)
{
    pid_t holder = 0;
    for (char *line; (line = strsep(&locks, "\n"));) {
        char *arrow = strstr(line, "->"), *rest = arrow ?: line;
        for (int skipped = 0; skipped < 4; skipped++) {
            rest += strcspn(rest, " ");
            rest += strspn(rest, " ");
        }
        pid_t pid = (pid_t)strtol(rest, &rest, 10);
        const char *last_colon = strrchr(rest, ':');
        if (!arrow)
            holder = pid;
        else if (pid == waiter && last_colon && strtoull(last_colon + 1, NULL, 10) == inode)
            return MAX(holder, 0);
    }
    return 0;
}

static pid_t find_lock_holder(const struct search *search)
{
    struct holders *holders = search->holders;
    int64_t start = now_ns();
    if (start >= holders->locks_expire_ns) {
        free(holders->locks);
        holders->locks = read_whole_file("/proc/locks");
        holders->locks_expire_ns = expiry(start);
    }
    AUTO_FREE char *locks = copy_text(holders->locks);
    pid_t listed = listed_holder(locks, search->pid, search->inode);
    if (listed && search->call->id != SYSCALL_flock)
        return listed;

    /* flock and OFD locks belong to an open file description, which may outlive the locker. */
    pid_t sharer = find_sharer(search, has_lock, listed);
    struct proc_stat stat;
    return sharer || !listed || !proc_process_stat(listed, &stat) ? sharer : listed;
}

/* A PI futex's word is its owner. glibc's mutex has the owner after the word and a count. */
static pid_t find_mutex_holder(const struct fd_context *ctx, const struct call *call)
{
    const struct wait_evidence evidence = {.arguments = call->arguments};
    uint32_t words[3];
    if (classify_wait(call->info, &evidence) != WAIT_BLOCKED ||
        read_memory(ctx->tid, call->arguments[0], words, sizeof words) != sizeof words)
        return 0;
    bool is_plain = ((int)call->arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT;
    pid_t owner = (pid_t)(words[is_plain ? 2 : 0] & FUTEX_TID_MASK);
    struct proc_status status;
    return owner && proc_status(owner, &status) && status.pid == ctx->pid ? owner : 0;
}

static void run_search(void *data)
{
    struct search *search = data;
    enum wait_rule rule = search->call->wait_rule;
    search->found = rule == RULE_READ    ? find_sharer(search, writes, 0)
                    : rule == RULE_WRITE ? find_sharer(search, reads, 0)
                                         : find_lock_holder(search);
}

static void discard_search(void *data)
{
    holders_free(((struct search *)data)->holders);
    free(data);
}

pid_t holders_find(struct holders **holders, const struct fd_context *ctx, const struct call *call,
                   int descriptor)
{
    enum wait_rule rule = call->info->wait_rule;
    if (rule == RULE_FUTEX)
        return find_mutex_holder(ctx, call);
    bool locks = call->info->id == SYSCALL_flock ||
                 (rule == RULE_FCNTL && fcntl_operation_waits(call->arguments[1]));
    if (!locks && rule != RULE_READ && rule != RULE_WRITE)
        return 0;
    struct descriptor_file file = descriptor_stat(ctx->tid, descriptor);
    if (!file.mode || (!locks && !S_ISFIFO(file.mode)))
        return 0;

    int64_t timeout_ns = (*holders)->timeout_ns;
    struct search *search = NEW(struct search);
    *search = (struct search){*holders, call->info, ctx->pid, ctx->tid, descriptor, file.inode, 0};
    if (!run_with_deadline(0, RESOURCE_SEARCH, (struct work){run_search, discard_search, search})) {
        *holders = holders_new(timeout_ns);
        return 0;
    }
    pid_t found = search->found;
    free(search);
    return found;
}
