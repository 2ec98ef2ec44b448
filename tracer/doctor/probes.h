/* Each probe tries one feature of the host for real, and returns NULL if it works, or else the
 * cause and the cure. A probe runs in a process of its own that exits next, so it tidies nothing
 * up. */
#pragma once

#include <sys/types.h>

/* Idle copies of that process, to try things on. */
struct subjects {
    pid_t child;
    pid_t sibling;
};

typedef const char *host_probe(struct subjects subjects);

host_probe probe_proc, probe_launch, probe_attach, probe_other_users, probe_proc_syscall,
    probe_syscall_info, probe_seccomp, probe_process_vm, probe_schedstat, probe_switch_records,
    probe_fault_events, probe_cpu_wide_events, probe_timerfd, probe_inline, probe_libdw,
    probe_libiberty, probe_ncurses;
