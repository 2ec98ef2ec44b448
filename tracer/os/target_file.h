/* The one place that opens a path of a target. The path may lead into a hung mount, so a child
 * process looks it up, with a deadline: see worker.h. Even close() waits for a FUSE server, so
 * lattrace gets a descriptor of the file itself only on a local file system, and else of a copy. */
#pragma once

#include "tracer/os/maps.h"

#include <sys/stat.h>

enum { MAX_FILE_COPY = 256 << 20 };

struct target_file {
    int descriptor; /* -1 if there is none to be had */
    bool is_copy;
    struct stat status; /* of the file itself; zeros if it was not found in time */
};

/* Opens a regular file. One that is not local is copied if it has at most MAX_COPY bytes. TID is
 * the thread concerned, or 0. */
struct target_file target_file_open(pid_t tid, int directory, const char *path, size_t max_copy);
/* Likewise for the very file that is mapped, in whatever mount namespace and even if since deleted
 * or replaced, as far as privileges allow. */
struct target_file target_file_of(pid_t tid, const struct mapping *mapping, size_t max_copy);
/* The descriptor of that alone. */
int mapping_open(pid_t tid, const struct mapping *mapping);
/* An O_PATH descriptor, only if the directory is local. */
struct target_file target_directory_open(pid_t tid, const char *path);

/* Whether its pages come from memory or a disk, with no server to wait for. This reads the table of
 * mounts, and does not touch the file. False if that cannot be told. */
bool mapping_is_local(pid_t tid, const struct mapping *mapping);
