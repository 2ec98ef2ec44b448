/* Opens files whose names come from a tracee, and so might be a FIFO or a device. */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

static inline int open_regular_file(int directory, const char *path)
{
    struct stat status;
    if (fstatat(directory, path, &status, 0) != 0 || !S_ISREG(status.st_mode))
        return -1;
    return openat(directory, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

/* A new descriptor like HELD or, if that is -1, of what is now at PATH. */
static inline int reopen_file(int held, const char *path)
{
    return held >= 0 ? fcntl(held, F_DUPFD_CLOEXEC, 0) : open_regular_file(AT_FDCWD, path);
}
