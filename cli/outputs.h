/* All that lattrace writes: reports and call lines, each in its format, and messages. Only
 * outputs_wait ever waits for a reader. */
#pragma once

#include "cli/console.h"
#include "cli/options.h"

struct outputs;

/* NULL if one cannot be written, which it has then said. Starts no thread and harms no file. */
struct outputs *outputs_open(const struct options *options);
/* Drops what is still unwritten. */
void outputs_close(struct outputs *outputs);

struct console *outputs_console(struct outputs *outputs);

/* Leaves the lines in RECORDER if readers are far behind, unless these are the LAST. */
void outputs_write_lines(struct outputs *outputs, struct recorder *recorder, bool last);
/* Streams get INTERVAL, and files that are replaced get TOTAL. HEADING parts it from the others. */
void outputs_write_interval(struct outputs *outputs, const struct profile *interval,
                            const struct profile *total, const char *heading);
void outputs_write_final(struct outputs *outputs, const struct profile *total);

/* Readable when a stream has caught up or failed, or has lost its reader. */
int outputs_descriptor(const struct outputs *outputs);

struct outputs_status {
    bool failed;
    bool writing;
    int64_t waiting_since_ns; /* if writing: when any stream last moved */
};

/* Says what has failed since the last time, and clears outputs_descriptor. */
struct outputs_status outputs_check(struct outputs *outputs);
/* Waits until all is written, or for TIMEOUT_MS without news. Returns whether nothing failed. */
bool outputs_wait(struct outputs *outputs, int timeout_ms);
/* Gives up on the readers that are behind, and says so. */
struct outputs_status outputs_abandon(struct outputs *outputs);
