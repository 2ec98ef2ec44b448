/* What a thread's descriptors are open on. All of this has a deadline: see worker.h. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

struct descriptor_file {
    mode_t mode; /* 0 if it is not known; no file type for an eventfd and its kin */
    uint64_t inode;
    dev_t device; /* that it stands for, if it is one */
};

/* From what the kernel has cached, so a hung file system is not asked. */
struct descriptor_file descriptor_stat(pid_t tid, int descriptor);
/* Its fdinfo file, for the caller to free. */
char *descriptor_info(pid_t tid, int descriptor);
/* Its O_* flags, or -1. */
int descriptor_flags(pid_t tid, int descriptor);

/* Has ASK fill in the SIZE bytes of ANSWER from a copy of a socket or terminal that thread TID of
 * process PID has open. False before Linux 5.6, and where taking the copy would change how a
 * socket's traffic is classed. ASK runs on a worker. */
bool descriptor_ask(pid_t pid, pid_t tid, int descriptor, void (*ask)(int copy, void *answer),
                    void *answer, size_t size);
