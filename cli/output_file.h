/* Regular files that lattrace writes. Their mount may hang, and a process that waits for one or has
 * a file open on it may be unable to exit. So a child process opens the file for each write. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

struct output_file {
    char path[PATH_MAX]; /* with links resolved */
    struct stat stat;    /* as it was checked */
    /* Each write is a whole document. Readers see the old one or the new, and a failed write loses
     * neither, except where the file can only be rewritten in place. */
    bool is_replaced;
    bool is_begun;               /* so the next write is appended */
    _Atomic int64_t progress_ns; /* when a write last got further */
};

/* Checks that NAME can be written, and leaves it as it was. Returns an error number. That is ENOENT
 * also for what is no regular file, and for one of lattrace's own descriptors, like /dev/stdout. */
int output_file_check(struct output_file *file, const char *name, bool appends);

/* Blocks until all is written. Returns an error number. */
int output_file_write(struct output_file *file, const char *bytes, size_t size);
