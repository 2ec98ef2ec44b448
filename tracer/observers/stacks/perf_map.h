/* /tmp/perf-PID.map, where a JIT compiler lists what it has made: lines of START SIZE NAME. */
#pragma once

#include "tracer/observers/stacks/symbols.h"

#include <sys/types.h>
#include <time.h>

struct perf_map_source {
    int file;      /* -1 if it was not there yet, or is not local */
    int directory; /* the process's /tmp, if that is private and local, or -1 */
    bool has_private_tmp;
    pid_t pid, inner_pid; /* as lattrace and the process know it */
    int64_t next_search_ns;
    uid_t owner;
    time_t process_start; /* an older file is from another process with the same pid */
    off_t first_size;
};

/* Within work: see worker.h. */
struct perf_map_source perf_map_locate(pid_t tid);

/* Keeps the map in *SYMBOLS, which starts as NULL. Returns NULL if ADDRESS is not listed, or was
 * given to other code during the trace. The name lasts until the next call. */
const char *perf_map_name(struct perf_map_source *source, struct symbols **symbols,
                          uint64_t address);
