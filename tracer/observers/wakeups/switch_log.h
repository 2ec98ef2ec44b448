/* The latest context switches of every CPU. The kernel overwrites old ones, so nothing need be read
 * until a wake-up is late. It needs CAP_PERFMON and Linux 4.7. */
#pragma once

#include "base/event.h"
#include "base/memory.h"

struct cpu_share {
    pid_t pid; /* 0: idle, or outside lattrace's PID namespace */
    pid_t tid;
    int64_t ran_ns;
};

typedef ARRAY_OF(struct cpu_share) cpu_shares;

void sort_longest_first(cpu_shares *shares);

struct switch_log;

/* NULL with errno on failure. */
struct switch_log *switch_log_open(void);
void switch_log_close(struct switch_log *log);

/* Who ran on CPU between two times, longest first, as far back as the log reaches. */
cpu_shares switch_log_who_ran(const struct switch_log *log, int cpu, int64_t from_ns,
                              int64_t to_ns);

/* For a task that has exited: its last comm, or else its parent's, if the log has that. */
bool switch_log_find_name(const struct switch_log *log, pid_t tid, char name[TASK_NAME_SIZE]);
