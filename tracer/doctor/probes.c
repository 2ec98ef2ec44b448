#include "tracer/doctor/probes.h"

#include "base/clock.h"
#include "tracer/backends/inline/host.h"
#include "tracer/observers/faults/fault_feed.h"
#include "tracer/observers/wakeups/switch_log.h"
#include "tracer/observers/wakeups/timerfd.h"
#include "tracer/os/host_facts.h"
#include "tracer/os/perf_ring.h"
#include "tracer/os/proc.h"
#include "tracer/os/refusal.h"

#include <errno.h>
#include <fcntl.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *seize_and_stop(pid_t pid)
{
    if (ptrace(PTRACE_SEIZE, pid, 0, PTRACE_O_TRACESYSGOOD) != 0 ||
        ptrace(PTRACE_INTERRUPT, pid, 0, 0) != 0 || waitpid(pid, NULL, __WALL) != pid)
        return explain_ptrace_refusal(pid, errno);
    return NULL;
}

/* For features that can be tried only on a tracee. */
static const char *const needs_tracing = "it cannot be tried until launching works";

const char *probe_proc(struct idle_processes idle UNUSED)
{
    return explain_unusable_proc();
}

const char *probe_launch(struct idle_processes idle)
{
    return seize_and_stop(idle.child);
}

const char *probe_attach(struct idle_processes idle)
{
    return seize_and_stop(idle.sibling);
}

const char *probe_other_users(struct idle_processes idle)
{
    struct host_facts host = read_host_facts();
    if (host.has_ptrace_capability)
        return seize_and_stop(idle.child) ? needs_tracing : NULL;
    return explain_hidden_processes() ?: how_to_gain_privilege(&host);
}

const char *probe_proc_syscall(struct idle_processes idle)
{
    if (proc_read(idle.sibling, "syscall"))
        return NULL;
    if (errno == ENOENT && check_proc_mount() == PROC_USABLE)
        return "this kernel has no such file; boot one with CONFIG_HAVE_ARCH_TRACEHOOK";
    return explain_ptrace_refusal(idle.sibling, errno);
}

const char *probe_syscall_info(struct idle_processes idle)
{
    if (seize_and_stop(idle.child))
        return needs_tracing;
    struct __ptrace_syscall_info info;
    if (ptrace(PTRACE_GET_SYSCALL_INFO, idle.child, sizeof info, &info) > 0)
        return NULL;
    return "this kernel does not have it; boot Linux 5.3 or later";
}

const char *probe_seccomp(struct idle_processes idle UNUSED)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    if (filter && seccomp_rule_add(filter, SCMP_ACT_ERRNO(EDOM), SCMP_SYS(getsid), 0) == 0 &&
        seccomp_load(filter) == 0 && getsid(0) < 0)
        return NULL;
    return "no filter can be loaded; boot a kernel with CONFIG_SECCOMP_FILTER, and let any sandbox "
           "allow seccomp(2)";
}

const char *probe_process_vm(struct idle_processes idle UNUSED)
{
    pid_t original = getpid(), copy = 0;
    struct iovec local = {&copy, sizeof copy}, remote = {&original, sizeof original};
    if (process_vm_readv(original, &local, 1, &remote, 1, 0) > 0 && copy == original)
        return NULL;
    return "boot a kernel with CONFIG_CROSS_MEMORY_ATTACH, and let any sandbox allow the call "
           "(in a container: --cap-add=SYS_PTRACE)";
}

static void force_context_switch(void)
{
    nanosleep(&(struct timespec){.tv_nsec = NS_PER_MS}, NULL);
}

const char *probe_schedstat(struct idle_processes idle UNUSED)
{
    struct proc_schedstat schedstat;
    force_context_switch();
    if (proc_schedstat(getpid(), &schedstat))
        return NULL;
    return explain_unusable_proc()
               ?: "this kernel keeps no such figures; run: sudo sysctl "
                  "kernel.sched_schedstats=1, or boot one with CONFIG_SCHED_INFO";
}

const char *probe_switch_records(struct idle_processes idle UNUSED)
{
    struct perf_event_attr attributes = {.config = PERF_COUNT_SW_DUMMY, .context_switch = 1};
    struct perf_ring ring;
    if (!perf_ring_map(&ring, perf_open_software(&attributes, 0, -1), 1))
        return explain_perf_refusal(errno);
    struct perf_event_header record;
    for (int attempt = 0; attempt < 10; attempt++) {
        force_context_switch();
        if (perf_ring_next(&ring, &record, sizeof record))
            return NULL;
    }
    return "this kernel accepts the event, but records nothing; run lattrace outside the sandbox";
}

static void ignore_backlog(void *argument UNUSED)
{
}

const char *probe_fault_events(struct idle_processes idle)
{
    struct fault_feed *feed = fault_feed_new(ignore_backlog, NULL);
    return feed && fault_feed_watch(feed, idle.sibling) ? NULL : explain_perf_refusal(errno);
}

const char *probe_cpu_wide_events(struct idle_processes idle UNUSED)
{
    return switch_log_open() ? NULL : explain_cpu_wide_refusal(errno);
}

const char *probe_timerfd(struct idle_processes idle UNUSED)
{
    struct timerfd timer;
    if (read_timerfd(getpid(), timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), &timer))
        return NULL;
    return explain_unusable_proc()
               ?: "this kernel does not describe them; boot Linux 3.17 or later";
}

/* Beyond the host's part, this tries on lattrace itself what --inline tries on each target. */
const char *probe_inline(struct idle_processes idle)
{
    const char *problem = inline_check_host();
    if (problem)
        return problem;
    if (read_host_facts().under_seccomp)
        return "a seccomp filter is in force here, and rules out any process that inherits it; "
               "run the target without one (docker: --security-opt seccomp=unconfined)";
    if (memfd_create("lattrace", MFD_CLOEXEC) < 0)
        return "memfd_create fails; boot Linux 3.17 or later, and let any sandbox allow the call";
    if (mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
        return "executable memory is forbidden; allow it (SELinux: setsebool deny_execmem off)";
    if (seize_and_stop(idle.child))
        return needs_tracing;
    if (pwrite(proc_open(idle.child, "mem", O_RDWR), "", 1, (off_t)probe_inline) != 1)
        return explain_unusable_proc()
                   ?: "code cannot be changed through /proc/PID/mem; boot with "
                      "proc_mem.force_override=ptrace";
    return NULL;
}

const char *probe_libdw(struct idle_processes idle UNUSED)
{
#ifdef HAVE_LIBDW
    return NULL;
#else
    return "it is not built in; install libdw-dev and build again";
#endif
}

const char *probe_libiberty(struct idle_processes idle UNUSED)
{
#ifdef HAVE_LIBIBERTY
    return NULL;
#else
    return "it is not built in; install libiberty-dev and build again";
#endif
}

const char *probe_ncurses(struct idle_processes idle UNUSED)
{
#ifdef HAVE_NCURSES
    return NULL;
#else
    return "it is not built in; install libncurses-dev and build again";
#endif
}
