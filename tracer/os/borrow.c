#include "tracer/os/borrow.h"

#include "tracer/os/proc.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool same_cgroup(const char *ours, const char *theirs, const char *controller)
{
    ours = strstr(ours, controller);
    theirs = strstr(theirs, controller);
    return !ours || (theirs && strncmp(ours, theirs, strcspn(ours, "\n") + 1) == 0);
}

/* pidfd_getfd gives a socket the net_cls and net_prio settings of the receiver's cgroup. */
static bool same_traffic_class(pid_t tid)
{
    static char *ours;
    if (!ours)
        ours = read_whole_file("/proc/self/cgroup") ?: copy_text("");
    if (!strstr(ours, "net_cls") && !strstr(ours, "net_prio"))
        return true;
    AUTO_FREE char *theirs = proc_read(tid, "cgroup");
    return theirs && same_cgroup(ours, theirs, "net_cls") && same_cgroup(ours, theirs, "net_prio");
}

int borrow_descriptor(pid_t pid, pid_t tid, int descriptor)
{
    AUTO_CLOSE int process = same_traffic_class(tid) ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
    return process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, descriptor, 0);
}
