/* Each probe tries one feature of the host, and returns NULL if it works, or else the cause and the
 * cure. It runs in a process of its own that exits next, so it frees nothing. */
#pragma once

#include <sys/types.h>

/* Idle processes to try things on. Yama treats the probe's child and its sibling differently. */
struct idle_processes {
    pid_t child;
    pid_t sibling;
};

typedef const char *host_probe(struct idle_processes idle);

host_probe probe_proc, probe_launch, probe_attach, probe_other_users, probe_proc_syscall,
    probe_syscall_info, probe_seccomp, probe_process_vm, probe_schedstat, probe_switch_records,
    probe_fault_events, probe_cpu_wide_events, probe_timerfd, probe_inline, probe_libdw,
    probe_libiberty, probe_ncurses;
