/* A place that a report goes to: a standard stream, a regular file, or another such as a FIFO. */
#pragma once

#include "cli/stream.h"

#include <sys/types.h>

struct standard_streams {
    struct stream *output; /* the same as errors if they lead to the same place */
    struct stream *errors;
    int wake_fd; /* the eventfd that all streams share */
};

struct destination {
    const char *name;
    struct stream *stream;
    int descriptor;   /* -1 unless it was opened for this stream */
    struct stat file; /* if it was opened by name */
    bool owns_stream;
    bool is_replaced;
    bool written;
    int error; /* of truncating it */
};

void standard_streams_open(struct standard_streams *standard);
void standard_streams_close(struct standard_streams *standard);

struct destination destination_of_stream(struct stream *stream, const char *name);
/* Checks that NAME can be written, without truncating it. "-" is stdout. Unless APPENDS, each write
 * replaces a regular file. False with errno on failure. */
bool destination_open(struct destination *destination, const char *name, bool appends,
                      const struct standard_streams *standard);
bool destination_is_file(const struct destination *destination, const char *name);
void destination_close(struct destination *destination);

/* Takes over BYTES. */
void destination_write(struct destination *destination, char *bytes, size_t size);
struct stream_status destination_status(const struct destination *destination);
