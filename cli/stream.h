/* Writes from a thread of its own, so that a blocked pipe, a stopped terminal or a hung mount never
 * holds up the main thread. */
#pragma once

#include "cli/output_file.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct stream;

/* Does not take over DESCRIPTOR. The thread starts at the first write, blocks all signals, and adds
 * to the eventfd WAKE_FD whenever it has caught up or failed. */
struct stream *stream_new(int descriptor, int wake_fd);
/* Likewise for a copy of FILE. If that is replaced, a write drops older ones that still wait. */
struct stream *stream_to_file(const struct output_file *file, int wake_fd);
/* Drops what is still unwritten. */
void stream_free(struct stream *stream);

/* Takes over BYTES. Lines reach a pipe whole, even if others write to it too. */
void stream_write(struct stream *stream, char *bytes, size_t size);

struct stream_status {
    bool writing;
    size_t backlog;
    int64_t waiting_since_ns; /* when the backlog began or last shrank */
    int error;                /* of the first failed write, after which all is dropped */
};

struct stream_status stream_status(struct stream *stream);
/* -1 for an output_file. */
int stream_descriptor(const struct stream *stream);
