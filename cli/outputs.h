/* All that lattrace writes: reports and call lines, each in its format, and messages. Only
 * outputs_wait ever waits for a reader. */
#pragma once

#include "cli/console.h"
#include "cli/options.h"

struct outputs;

/* Prints an error and returns NULL if one cannot be written. It starts no thread and truncates no
 * file. */
struct outputs *outputs_open(const struct options *options);
/* Drops what is still unwritten. */
void outputs_close(struct outputs *outputs);

struct console *outputs_console(struct outputs *outputs);

/* Leaves the lines in RECORDER if readers are far behind, unless these are the LAST. */
void outputs_write_lines(struct outputs *outputs, struct recorder *recorder, bool last);
/* Streams get INTERVAL under HEADING, and files that are replaced get TOTAL. */
void outputs_write_interval(struct outputs *outputs, const struct profile *interval,
                            const struct profile *total, const char *heading);
void outputs_write_final(struct outputs *outputs, const struct profile *total);

/* Readable when a stream has caught up or failed, or has lost its reader. */
int outputs_descriptor(const struct outputs *outputs);

struct outputs_status {
    bool failed;
    bool writing;
    bool awaits_reader;         /* of a report, on a pipe or terminal */
    const char *unwritten_file; /* the name of one, or NULL */
    int64_t waiting_since_ns;   /* if writing: when any stream last made progress */
};

/* Reports new write errors, and clears outputs_descriptor. */
struct outputs_status outputs_check(struct outputs *outputs);
/* Waits until all is written, or until TIMEOUT_MS pass with no event. True if nothing failed. */
bool outputs_wait(struct outputs *outputs, int timeout_ms);
/* Marks the outputs that are still being written as failed, and reports them. */
struct outputs_status outputs_abandon(struct outputs *outputs);
