/* A process's memory mappings. */
#pragma once

#include "base/memory.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The kernel adds this to the path of an unlinked file, in maps and in the links of /proc. */
#define DELETED_SUFFIX " (deleted)"
bool has_deleted_suffix(const char *path);

/* A copy of PATH without that suffix, for the caller to free. */
char *path_without_deleted(const char *path);

struct mapping {
    uint64_t start, end, offset;
    dev_t device;
    ino_t inode;
    bool readable, writable, executable, shared;
    const char *path; /* "" if anonymous; may end in DELETED_SUFFIX */
};

struct maps {
    ARRAY_OF(struct mapping) mappings; /* by address */
    char *text;
};

/* Takes over TEXT, which may be NULL. */
struct maps maps_parse(char *text);
/* Empty if the thread is gone. */
struct maps maps_read(pid_t tid);
void maps_free(struct maps *maps);

const struct mapping *maps_find(const struct maps *maps, uint64_t address);
