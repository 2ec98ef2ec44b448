#include "tracer/os/refusal.h"

#include "base/memory.h"
#include "tracer/os/host_facts.h"

#include <errno.h>
#include <string.h>

enum { YAMA_DESCENDANTS_ONLY = 1, YAMA_ADMIN_ONLY = 2, YAMA_NOBODY = 3 };
enum { PERF_PARANOIA_OWN_PROCESSES = 2 };

/* If root lacks the capability, it was dropped on purpose, and sudo will not help. */
const char *how_to_gain_privilege(const struct host_facts *host)
{
    if (host->uid != 0)
        return "run lattrace with sudo";
    return "lattrace is root but lacks CAP_SYS_PTRACE: start the container with "
           "--cap-add=SYS_PTRACE (Kubernetes: securityContext.capabilities.add), or add it to the "
           "service's CapabilityBoundingSet";
}

static char *diagnose_proc_mount(const struct host_facts *host)
{
    if (host->proc == PROC_MISSING)
        return copy_text("/proc is not mounted; run: mount -t proc proc /proc");
    if (host->proc == PROC_OF_OTHER_NAMESPACE)
        return copy_text("/proc belongs to another PID namespace; mount this one's, as in: "
                         "unshare --mount-proc lattrace ...");
    return NULL;
}

static char *diagnose_hidepid(const struct host_facts *host)
{
    if (!host->hidepid[0])
        return NULL;
    return format_text("/proc is mounted with hidepid=%s, which hides other users' processes; %s",
                       host->hidepid, how_to_gain_privilege(host));
}

/* No privilege helps with these. */
static char *diagnose_untraceable(const struct host_facts *host, const struct target_facts *target)
{
    if (!target->exists)
        return copy_text("no such process; find its pid with pgrep, or give its name with -n");
    if (target->process == host->pid)
        return copy_text("that is lattrace itself; give the pid of another process");
    if (target->kernel_thread)
        return copy_text("it is a kernel thread, which makes no system calls and cannot be traced; "
                         "profile it with perf");
    if (target->zombie)
        return format_text("it is a zombie: it has exited, and its parent has not collected it; "
                           "trace the parent with -p %d",
                           target->parent);
    return NULL;
}

static char *diagnose_ptrace_disabled(const struct host_facts *host)
{
    if (host->ptrace_call_blocked && host->under_seccomp)
        return copy_text("a seccomp policy forbids ptrace; start the container with "
                         "--cap-add=SYS_PTRACE or --security-opt seccomp=unconfined, or add "
                         "SystemCallFilter=@debug to the service");
    if (host->ptrace_call_blocked)
        return copy_text("this kernel or emulator has no ptrace; run lattrace on the real kernel");
    if (host->yama_scope >= YAMA_NOBODY)
        return copy_text("Yama forbids all tracing, even by root (kernel.yama.ptrace_scope is 3); "
                         "lower it in /etc/sysctl.d and reboot, as it cannot be lowered sooner");
    return NULL;
}

static char *diagnose_other_tracer(const struct host_facts *host, const struct target_facts *target)
{
    if (!target->tracer)
        return NULL;
    if (target->tracer == host->pid)
        return copy_text("this lattrace traces it already");
    return format_text("it is already traced by %s (pid %d), and a process can have one tracer; "
                       "end or detach that one first",
                       target->tracer_name[0] ? target->tracer_name : "a hidden process",
                       target->tracer);
}

static char *diagnose_other_owner(const struct host_facts *host, const struct target_facts *target)
{
    const char *cure = how_to_gain_privilege(host);
    if (!target->has_one_user)
        return format_text("it runs setuid, partly as user %s; %s", target->owner, cure);
    bool owner_could = target->dumpable && host->yama_scope < YAMA_DESCENDANTS_ONLY &&
                       !target->permitted_capabilities && strcmp(target->owner, "root") != 0;
    if (!owner_could || host->uid == 0)
        return format_text("it belongs to user %s; %s", target->owner, cure);
    return format_text("it belongs to user %s; %s, or as that user: sudo -u '%s' lattrace ...",
                       target->owner, cure, target->owner);
}

/* CAP_SYS_PTRACE overrides each of these. They are in the order that the kernel checks them. */
static char *diagnose_lack_of_privilege(const struct host_facts *host,
                                        const struct target_facts *target)
{
    const char *cure = how_to_gain_privilege(host);
    if (!target->visible)
        return diagnose_hidepid(host);
    if (target->owner[0])
        return diagnose_other_owner(host, target);
    if (target->other_group)
        return format_text("it runs in group %u, which is not lattrace's; %s", target->group, cure);
    if (target->permitted_capabilities & ~host->permitted_capabilities)
        return format_text("it holds capabilities that lattrace does not; %s", cure);
    if (!target->dumpable)
        return format_text("it is not dumpable (it changed user, has an unreadable executable or "
                           "called prctl(PR_SET_DUMPABLE, 0)); %s",
                           cure);
    if (host->yama_scope == YAMA_ADMIN_ONLY)
        return format_text("Yama allows tracing only with CAP_SYS_PTRACE "
                           "(kernel.yama.ptrace_scope is 2); %s, or run on the host: "
                           "sudo sysctl kernel.yama.ptrace_scope=0",
                           cure);
    if (host->yama_scope == YAMA_DESCENDANTS_ONLY && target->parent != host->pid)
        return format_text("Yama lets a tracer attach only to its own descendants "
                           "(kernel.yama.ptrace_scope is 1); %s, or launch the program with "
                           "lattrace COMMAND, or run on the host: "
                           "sudo sysctl kernel.yama.ptrace_scope=0",
                           cure);
    return NULL;
}

static char *diagnose_user_namespace(const struct host_facts *host,
                                     const struct target_facts *target)
{
    if (!host->in_user_namespace || !target->in_other_user_namespace)
        return NULL;
    return copy_text("it is outside lattrace's user namespace, where lattrace has no privileges; "
                     "run lattrace outside the container or sandbox");
}

/* Security modules give no reason for a denial, so they are blamed only when nothing else fits. */
static char *diagnose_security_module(const struct host_facts *host)
{
    switch (host->module) {
    case MODULE_SELINUX:
        return format_text(
            "the security module SELinux denies it to %s; run: sudo setsebool "
            "deny_ptrace off, or find the rule with: sudo ausearch -m avc -c lattrace",
            host->module_label);
    case MODULE_APPARMOR:
        return format_text("the security module AppArmor denies it to the profile %s; add the rule "
                           "'ptrace (trace, read),' to that, or start the container with "
                           "--security-opt apparmor=unconfined",
                           host->module_label);
    case MODULE_SMACK:
        return format_text("the security module Smack denies it to the label %s; run lattrace "
                           "under the target's label, or write 0 to /sys/fs/smackfs/ptrace",
                           host->module_label);
    default:
        return copy_text("a security module (Landlock, BPF, or the target's AppArmor profile) "
                         "denies it; run lattrace outside any sandbox, and look for the denial "
                         "with: sudo dmesg");
    }
}

char *diagnose_refusal(const struct host_facts *host, const struct target_facts *target, int error)
{
    char *cause = diagnose_proc_mount(host);
    cause = cause ?: diagnose_untraceable(host, target);
    cause = cause ?: diagnose_ptrace_disabled(host);
    cause = cause ?: diagnose_other_tracer(host, target);
    cause = cause ?: diagnose_user_namespace(host, target);
    if (!cause && !host->has_ptrace_capability)
        cause = diagnose_lack_of_privilege(host, target);
    if (cause)
        return cause;
    if (error == EPERM || error == EACCES)
        return diagnose_security_module(host);
    if (error == EIO)
        return copy_text("this kernel has no PTRACE_SEIZE; lattrace needs Linux 3.10 or later");
    return copy_text(strerror(error));
}

char *explain_attach_refusal(pid_t pid, int error)
{
    struct host_facts host = read_host_facts();
    struct target_facts target = read_target_facts(&host, pid);
    AUTO_FREE char *cause = diagnose_refusal(&host, &target, error);
    if (!target.visible)
        return format_text("cannot attach to %d: %s", pid, cause);
    return format_text("cannot attach to %d (%s): %s", pid, target.name, cause);
}

char *explain_ptrace_refusal(pid_t pid, int error)
{
    struct host_facts host = read_host_facts();
    struct target_facts target = read_target_facts(&host, pid);
    return diagnose_refusal(&host, &target, error);
}

char *explain_launch_refusal(pid_t pid, int error)
{
    AUTO_FREE char *cause = explain_ptrace_refusal(pid, error);
    return format_text("cannot trace the command: %s", cause);
}

char *explain_perf_refusal(int error)
{
    struct host_facts host = read_host_facts();
    bool denied = error == EACCES || error == EPERM;
    if (error == EACCES && host.perf_paranoia > PERF_PARANOIA_OWN_PROCESSES)
        return format_text("kernel.perf_event_paranoid is %d; run lattrace with sudo, or run: "
                           "sudo sysctl kernel.perf_event_paranoid=2",
                           host.perf_paranoia);
    if (host.perf_paranoia == SETTING_ABSENT || (error == ENOSYS && !host.under_seccomp))
        return copy_text("this kernel has no perf events; boot one with CONFIG_PERF_EVENTS");
    if (host.under_seccomp && (error == EPERM || error == ENOSYS))
        return copy_text("a seccomp policy forbids perf_event_open; start the container with "
                         "--cap-add=PERFMON, or add SystemCallFilter=@debug to the service");
    if (error == EINVAL || error == E2BIG)
        return copy_text("this kernel's perf events are too old; boot Linux 4.7 or later");
    if (error == EMFILE)
        return copy_text("lattrace ran out of file descriptors; raise the limit with ulimit -n");
    if (error == ENOMEM)
        return copy_text("no more memory may be locked for perf buffers; raise the limit with "
                         "ulimit -l, or end this user's other profilers");
    if (denied)
        return copy_text("perf events are denied for this process; run lattrace with sudo");
    return format_text("perf_event_open failed: %s", strerror(error));
}

char *explain_cpu_wide_refusal(int error)
{
    if (error == EACCES)
        return copy_text("it takes CAP_PERFMON; run lattrace with sudo");
    return explain_perf_refusal(error);
}

char *explain_unusable_proc(void)
{
    return diagnose_proc_mount(&(struct host_facts){.proc = check_proc_mount()});
}

char *explain_hidden_processes(void)
{
    struct host_facts host = read_host_facts();
    return diagnose_hidepid(&host);
}
