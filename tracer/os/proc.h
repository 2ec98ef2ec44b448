/* Reads /proc. Any task may vanish at any moment, so every reader can fail, with errno set. Files
 * that take one of the task's locks are read with a deadline: see worker.h. */
#pragma once

#include "base/event.h"
#include "base/memory.h"
#include "syscalls/syscalls.h"

#include <sys/stat.h>

#ifdef __x86_64__
#define NATIVE_ABI ABI_X86_64
#define COMPAT_ABI ABI_I386
#else
#define NATIVE_ABI ABI_AARCH64
#define COMPAT_ABI ABI_ARM
#endif

/* Opens /proc/TID/task/TID/FILE, which describes that thread and not its whole process. This
 * has no deadline: on the tracer thread, open only what takes no lock, such as schedstat. */
int proc_open(pid_t tid, const char *file, int flags);
/* All of that file, NUL-terminated, for the caller to free. */
char *proc_read(pid_t tid, const char *file);
/* Likewise for /proc/TID/FILE. */
char *proc_read_top(pid_t tid, const char *file);
/* Likewise for any path, but with no deadline. */
char *read_whole_file(const char *path);
/* The target of that link, which is had without touching it, for the caller to free. */
char *proc_link(pid_t tid, const char *file);

/* What follows "KEY:" and blanks at the start of a line of TEXT, or NULL. */
const char *proc_field(const char *text, const char *key);
/* That as a number, or 0. */
uint64_t proc_number(const char *text, const char *key, int base);

typedef ARRAY_OF(pid_t) pid_list;
pid_list proc_list_threads(pid_t pid);
pid_list proc_list_processes(void);

struct proc_stat {
    char name[TASK_NAME_SIZE];
    char state;
    pid_t ppid;
    bool kernel_thread;
    int64_t major_faults;
    int64_t user_ns;
    int64_t kernel_ns;
    uint64_t start_ticks;
    int cpu;
    int realtime_priority;
    int policy;
};

bool proc_parse_stat(const char *text, struct proc_stat *stat);
bool proc_thread_stat(pid_t tid, struct proc_stat *stat);
bool proc_process_stat(pid_t pid, struct proc_stat *stat);

struct proc_status {
    pid_t pid; /* of the process */
    pid_t ppid;
    pid_t tracer;
    char state;
    uid_t real_uid, effective_uid, saved_uid;
    int seccomp_mode;
    int seccomp_filters;    /* 0 before Linux 5.9 */
    int64_t peak_rss_bytes; /* or UNMEASURED */
    int64_t voluntary_switches;
    /* Bit N - 1 stands for signal N. */
    uint64_t pending, shared_pending, blocked, ignored, caught;
};

bool proc_parse_status(const char *text, struct proc_status *status);
bool proc_status(pid_t tid, struct proc_status *status);
/* Whether it has a seccomp filter other than a container's, which covers lattrace too and allows
 * what every debugger needs. */
bool has_foreign_filter(const struct proc_status *target);

struct proc_schedstat {
    int64_t cpu_ns;
    int64_t cpu_wait_ns;
    int64_t slices;
};

/* From an open schedstat file. False also if the kernel keeps no such figures. */
bool proc_read_schedstat(int descriptor, struct proc_schedstat *schedstat);
bool proc_schedstat(pid_t tid, struct proc_schedstat *schedstat);
/* The thread's CPU time, or UNMEASURED. Sets *PRECISE to whether it is finer than a clock tick. */
int64_t proc_cpu_time(pid_t tid, bool *precise);

/* se.exec_start: when the thread last ran, by its CPU's scheduler clock. 0 if unknown. */
int64_t proc_exec_start_ns(pid_t tid);

struct proc_syscall {
    long number;
    uint64_t arguments[SYSCALL_MAX_ARGUMENTS];
    uint64_t stack_pointer;
    uint64_t instruction_pointer;
};

/* False unless the thread is asleep or stopped in a call. */
bool proc_parse_syscall(const char *text, struct proc_syscall *call);
bool proc_syscall(pid_t tid, struct proc_syscall *call);

/* The ABI of its executable. */
enum abi proc_abi(pid_t tid);

/* Leaves NAME as it is if the thread is gone. */
void proc_read_name(pid_t tid, char name[TASK_NAME_SIZE]);
/* Rereads the name and title of IDENTITY if possible. Returns whether they changed. */
bool proc_name_process(struct process_identity *identity);
