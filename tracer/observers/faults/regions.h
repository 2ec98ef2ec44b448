/* What backs each address of a process, kept up to date from the kernel's mmap records. */
#pragma once

#include "tracer/os/range_map.h"

struct mapped_region {
    struct mapping mapping; /* its path is from name_backing */
    int64_t mapped_ns;      /* 0 if it is known from /proc/PID/maps */
};

/* A path, or [heap], [anonymous] and the like: one name for each backing, however perf or
 * /proc/PID/maps spells PATH. The caller frees it. */
char *name_backing(const char *path);

/* Replaces whatever was at those addresses. */
void regions_add(range_map *regions, struct mapping mapping, int64_t mapped_ns);

/* Replaces all that was mapped before READ_NS with MAPS, which was read then. */
void regions_replace(range_map *regions, const struct maps *maps, int64_t read_ns);
