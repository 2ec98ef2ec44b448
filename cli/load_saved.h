/* Saved runs, parsed on all cores and merged in order. */
#pragma once

#include "cli/console.h"
#include "report/profile/profile.h"

struct saved_file {
    const char *name;
    char *bytes;
    size_t size;
    struct profile *profile;
    char *error;
};

struct saved_batch {
    ARRAY_OF(struct saved_file) files;
    size_t size;
    _Atomic size_t next;
};

/* Takes over BYTES. Returns whether it is time to merge. */
bool saved_batch_add(struct saved_batch *batch, const char *name, char *bytes, size_t size);
/* Adds the runs to *TOTAL, and empties BATCH. False if one is refused, which it has then said. */
bool saved_batch_merge(struct saved_batch *batch, struct profile **total, struct console *console);
void saved_batch_clear(struct saved_batch *batch);

/* *TOTAL may be NULL. Takes over RUN. */
void merge_run(struct profile **total, struct profile *run);
