/* Writes to a descriptor from a thread of its own, so that a blocked pipe or a stopped terminal
 * never keeps lattrace from detaching. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct stream;

/* Does not take over DESCRIPTOR. The thread starts at the first write, blocks all signals, and adds
 * to the eventfd WAKE_FD whenever it has caught up or failed. */
struct stream *stream_new(int descriptor, int wake_fd);
/* Drops what is still unwritten. */
void stream_free(struct stream *stream);

/* Takes over BYTES. Lines reach a pipe whole, even if others write to it too. */
void stream_write(struct stream *stream, char *bytes, size_t size);

struct stream_status {
    size_t backlog;
    int64_t waiting_since_ns; /* when the backlog began or last shrank */
    int error;                /* of the first failed write, after which all is dropped */
};

struct stream_status stream_status(struct stream *stream);
int stream_descriptor(const struct stream *stream);

/* Blocks until all is written. False with errno on failure. */
bool write_all(int descriptor, const char *bytes, size_t size);
