/* What backs each address of a process, kept up to date from the kernel's mmap records. */
#pragma once

#include "tracer/os/maps.h"

struct region {
    uint64_t start, end;
    uint64_t inode; /* 0 unless a file backs it */
    int64_t mapped_ns;
    char *name; /* a path, or [heap], [stack], [anonymous] and the like */
};

typedef ARRAY_OF(struct region) region_list; /* by address */

/* One name for each backing, however perf or /proc/PID/maps spells PATH. The caller frees it. */
char *name_backing(const char *path);

/* Covers whatever was there. */
void regions_add(region_list *regions, struct region region, const char *path);

const struct region *regions_find(const region_list *regions, uint64_t address);

/* Replaces all that was mapped before READ_NS with MAPS, which was read then. */
void regions_replace(region_list *regions, const struct maps *maps, int64_t read_ns);

void regions_free(region_list *regions);
