/* A process's memory mappings. */
#pragma once

#include "base/memory.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct mapping {
    uint64_t start, end, offset;
    dev_t device;
    ino_t inode;
    bool readable, writable, executable, shared;
    const char *path; /* "" if anonymous; may end in " (deleted)" */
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

/* Opens the very file that is mapped, in whatever mount namespace and even if since deleted or
 * replaced, as far as privileges allow. Else -1. */
int mapping_open(pid_t tid, const struct mapping *mapping);
