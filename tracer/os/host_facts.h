/* The facts that the kernel checks when it decides whether one process may trace another. */
#pragma once

#include "base/event.h"

enum { SETTING_ABSENT = -100, FACT_TEXT_SIZE = 128 };

enum proc_mount { PROC_USABLE, PROC_MISSING, PROC_OF_OTHER_NAMESPACE };

enum security_module { MODULE_NONE, MODULE_SELINUX, MODULE_APPARMOR, MODULE_SMACK };

/* The host's settings and lattrace's own credentials. */
struct host_facts {
    pid_t pid;
    uid_t uid;
    gid_t gid;
    uint64_t permitted_capabilities;
    bool has_ptrace_capability;
    bool in_user_namespace;
    bool under_seccomp;
    bool ptrace_call_blocked; /* it fails before the kernel looks for the target */
    int yama_scope;           /* these two may be SETTING_ABSENT */
    int perf_paranoia;
    enum proc_mount proc;
    char hidepid[FACT_TEXT_SIZE]; /* the mount option's value; "" if it hides nothing from us */
    enum security_module module;
    char module_label[FACT_TEXT_SIZE]; /* lattrace's label or profile in that module */
};

struct target_facts {
    bool exists;
    bool visible; /* in /proc; if not, nothing below is known */
    pid_t process;
    char name[TASK_NAME_SIZE];
    bool kernel_thread;
    bool zombie;
    pid_t parent;
    pid_t tracer; /* its process, or 0 */
    char tracer_name[TASK_NAME_SIZE];
    char owner[FACT_TEXT_SIZE]; /* one of its users that differs from lattrace's, or "" */
    bool has_one_user;          /* real, effective and saved */
    bool other_group;
    gid_t group;
    bool dumpable;
    bool in_other_user_namespace;
    uint64_t permitted_capabilities;
};

enum proc_mount check_proc_mount(void);
struct host_facts read_host_facts(void);
struct target_facts read_target_facts(const struct host_facts *host, pid_t pid);

const char *how_to_gain_privilege(const struct host_facts *host);

/* The cause of a refusal with ERROR and its cure, from facts alone. The caller frees it. */
char *diagnose_refusal(const struct host_facts *host, const struct target_facts *target, int error);
