#include "tracer/os/host_facts.h"

#include "tracer/os/proc.h"

#include <errno.h>
#include <linux/capability.h>
#include <mntent.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <unistd.h>

static int read_sysctl(const char *path)
{
    AUTO_FREE char *text = read_whole_file(path);
    return text ? (int)strtol(text, NULL, 10) : SETTING_ABSENT;
}

enum proc_mount check_proc_mount(void)
{
    if (access("/proc/version", F_OK) != 0 && access("/proc/self", F_OK) != 0)
        return PROC_MISSING;
    char self[32] = "";
    if (readlink("/proc/self", self, sizeof self - 1) < 0 || strtol(self, NULL, 10) != getpid())
        return PROC_OF_OTHER_NAMESPACE;
    return PROC_USABLE;
}

static void read_hidepid(struct host_facts *host)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    if (!mounts)
        return;
    for (const struct mntent *mount; (mount = getmntent(mounts));) {
        if (strcmp(mount->mnt_dir, "/proc") != 0)
            continue;
        const char *hidepid = hasmntopt(mount, "hidepid");
        const char *exempt = hasmntopt(mount, "gid");
        gid_t exempt_group = exempt ? strtoul(exempt + strlen("gid="), NULL, 10) : 0;
        /* The last mount covers the others. */
        host->hidepid[0] = '\0';
        if (hidepid && exempt_group != getegid() && !group_member(exempt_group))
            sscanf(hidepid, "hidepid=%31[^,]", host->hidepid);
    }
    endmntent(mounts);
}

static void read_security_module(struct host_facts *host)
{
    AUTO_FREE char *label = read_whole_file("/proc/self/attr/current");
    if (!label)
        return;
    label[strcspn(label, "\n")] = '\0';
    snprintf(host->module_label, sizeof host->module_label, "%s", label);
    if (strstr(label, " (enforce)") || strstr(label, " (kill)"))
        host->module = MODULE_APPARMOR;
    else if (strchr(label, ':') && read_sysctl("/sys/fs/selinux/enforce") != 0)
        host->module = MODULE_SELINUX;
    else if (access("/sys/fs/smackfs/ptrace", F_OK) == 0)
        host->module = MODULE_SMACK;
}

struct host_facts read_host_facts(void)
{
    AUTO_FREE char *status = read_whole_file("/proc/self/status");
    AUTO_FREE char *user_map = read_whole_file("/proc/self/uid_map");
    struct host_facts host = {
        .pid = getpid(),
        .uid = getuid(),
        .gid = getgid(),
        .permitted_capabilities = proc_number(status ?: "", "CapPrm", 16),
        .has_ptrace_capability = (proc_number(status ?: "", "CapEff", 16) >> CAP_SYS_PTRACE) & 1,
        .in_user_namespace = user_map && !strstr(user_map, " 4294967295"),
        .under_seccomp = prctl(PR_GET_SECCOMP) > 0,
        /* No process has the id 0. */
        .ptrace_call_blocked = ptrace(PTRACE_SEIZE, 0, 0, 0) != 0 && errno != ESRCH,
        .yama_scope = read_sysctl("/proc/sys/kernel/yama/ptrace_scope"),
        .perf_paranoia = read_sysctl("/proc/sys/kernel/perf_event_paranoid"),
        .proc = check_proc_mount(),
    };
    if (!host.has_ptrace_capability)
        read_hidepid(&host);
    read_security_module(&host);
    return host;
}

/* getpwuid would need shared libraries, even in a static build. sudo takes "#N" for a name. */
static void name_user(uid_t uid, char *name, size_t size)
{
    snprintf(name, size, "#%u", uid);
    FILE *users = fopen("/etc/passwd", "re");
    if (!users)
        return;
    const struct passwd *user = fgetpwent(users);
    while (user && user->pw_uid != uid)
        user = fgetpwent(users);
    if (user)
        snprintf(name, size, "%s", user->pw_name);
    fclose(users);
}

static void read_credentials(const struct host_facts *host, const char *text,
                             const struct proc_status *status, struct target_facts *target)
{
    const uid_t users[] = {status->real_uid, status->saved_uid, status->effective_uid};
    for (size_t i = 0; i < COUNT_OF(users); i++) {
        if (users[i] != host->uid)
            name_user(users[i], target->owner, sizeof target->owner);
    }
    target->has_one_user = users[0] == users[1] && users[1] == users[2];

    const char *groups = proc_field(text, "Gid");
    for (size_t i = 0; groups && i < COUNT_OF(users); i++) {
        char *rest;
        gid_t group = strtoul(groups, &rest, 10);
        groups = rest;
        if (group != host->gid) {
            target->other_group = true;
            target->group = group;
        }
    }
    target->permitted_capabilities = proc_number(text, "CapPrm", 16);
}

static void read_tracer(pid_t tracing_thread, struct target_facts *target)
{
    struct proc_status status;
    struct proc_stat stat;
    target->tracer = proc_status(tracing_thread, &status) ? status.pid : tracing_thread;
    if (proc_thread_stat(target->tracer, &stat))
        memcpy(target->tracer_name, stat.name, sizeof target->tracer_name);
}

/* The /proc files of a process that is not dumpable belong to root. For a process of root's that
 * shows nothing, but then its exe link can be read only with CAP_SYS_PTRACE. */
static bool is_dumpable(pid_t pid, uid_t user)
{
    if (user == 0) {
        AUTO_FREE char *executable = proc_link(pid, "exe");
        return executable != NULL;
    }
    AUTO_FREE char *path = format_text("/proc/%d/status", pid);
    struct stat file;
    return stat(path, &file) != 0 || file.st_uid == user;
}

static bool has_other_user_map(pid_t pid)
{
    AUTO_FREE char *ours = read_whole_file("/proc/self/uid_map");
    AUTO_FREE char *theirs = proc_read(pid, "uid_map");
    return ours && theirs && strcmp(ours, theirs) != 0;
}

struct target_facts read_target_facts(const struct host_facts *host, pid_t pid)
{
    struct target_facts target = {.exists = pid > 0 && (kill(pid, 0) == 0 || errno != ESRCH)};
    AUTO_FREE char *text = host->proc == PROC_USABLE ? proc_read(pid, "status") : NULL;
    struct proc_status status;
    struct proc_stat stat;
    if (!text || !proc_parse_status(text, &status) || !proc_thread_stat(pid, &stat))
        return target;

    target.visible = true;
    target.process = status.pid;
    memcpy(target.name, stat.name, sizeof target.name);
    target.kernel_thread = stat.kernel_thread;
    target.zombie = stat.state == 'Z' || stat.state == 'X';
    target.parent = status.ppid;
    target.dumpable = is_dumpable(pid, status.effective_uid);
    target.in_other_user_namespace = has_other_user_map(pid);
    read_credentials(host, text, &status, &target);
    if (status.tracer)
        read_tracer(status.tracer, &target);
    return target;
}
