#include "tracer/os/descriptor.h"

#include "tracer/os/proc.h"
#include "tracer/os/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

struct stat_query {
    char path[48];
    struct statx status;
};

static void stat_from_server(void *data)
{
    struct stat_query *query = data;
    statx(AT_FDCWD, query->path, 0, STATX_TYPE | STATX_INO, &query->status);
}

static void stat_from_cache(void *data)
{
    struct stat_query *query = data;
    /* Before Linux 4.11 the C library emulates statx, and rejects that flag. */
    if (statx(AT_FDCWD, query->path, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &query->status) &&
        errno == EINVAL)
        run_in_child(stat_from_server, query, -1);
}

struct descriptor_file descriptor_stat(pid_t tid, int descriptor)
{
    struct stat_query query = {0};
    snprintf(query.path, sizeof query.path, "/proc/%d/fd/%d", tid, descriptor);
    run_on_copy(tid, RESOURCE_FILES, stat_from_cache, &query, sizeof query);
    return (struct descriptor_file){
        query.status.stx_mode, query.status.stx_ino,
        makedev(query.status.stx_rdev_major, query.status.stx_rdev_minor)};
}

char *descriptor_info(pid_t tid, int descriptor)
{
    char name[32];
    snprintf(name, sizeof name, "fdinfo/%d", descriptor);
    return proc_read(tid, name);
}

int descriptor_flags(pid_t tid, int descriptor)
{
    AUTO_FREE char *info = descriptor_info(tid, descriptor);
    const char *flags = info ? proc_field(info, "flags") : NULL;
    return flags ? (int)strtol(flags, NULL, 8) : -1;
}

static bool same_cgroup(const char *ours, const char *theirs, const char *controller)
{
    ours = strstr(ours, controller);
    theirs = strstr(theirs, controller);
    return !ours || (theirs && strncmp(ours, theirs, strcspn(ours, "\n") + 1) == 0);
}

/* pidfd_getfd gives a socket the net_cls and net_prio settings of the receiver's cgroup. */
static bool same_traffic_class(pid_t tid)
{
    static __thread char *ours;
    if (!ours)
        ours = read_whole_file("/proc/self/cgroup") ?: copy_text("");
    if (!strstr(ours, "net_cls") && !strstr(ours, "net_prio"))
        return true;
    AUTO_FREE char *theirs = proc_read(tid, "cgroup");
    return theirs && same_cgroup(ours, theirs, "net_cls") && same_cgroup(ours, theirs, "net_prio");
}

struct question {
    pid_t pid, tid;
    int descriptor;
    void (*ask)(int copy, void *answer);
    bool asked;
    _Alignas(max_align_t) char answer[];
};

static void ask_copy(void *data)
{
    struct question *question = data;
    AUTO_CLOSE int process =
        same_traffic_class(question->tid) ? (int)syscall(SYS_pidfd_open, question->pid, 0) : -1;
    AUTO_CLOSE int copy =
        process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, question->descriptor, 0);
    if ((question->asked = copy >= 0))
        question->ask(copy, question->answer);
}

bool descriptor_ask(pid_t pid, pid_t tid, int descriptor, void (*ask)(int copy, void *answer),
                    void *answer, size_t size)
{
    struct question *question = allocated(malloc(sizeof *question + size));
    *question = (struct question){.pid = pid, .tid = tid, .descriptor = descriptor, .ask = ask};
    memcpy(question->answer, answer, size);
    if (!run_with_deadline(tid, RESOURCE_DESCRIPTORS, (struct work){ask_copy, free, question}))
        return false;
    bool asked = question->asked;
    memcpy(answer, question->answer, size);
    free(question);
    return asked;
}
