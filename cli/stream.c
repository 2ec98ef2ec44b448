#include "cli/stream.h"

#include "base/clock.h"
#include "base/memory.h"
#include "tracer/os/worker.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <unistd.h>

struct chunk {
    char *bytes;
    size_t size;
    size_t written;
    STAILQ_ENTRY(chunk) next;
};

struct stream {
    int descriptor;
    struct output_file file; /* if there is no descriptor */
    int wake_fd;
    bool is_file;
    bool has_thread;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    STAILQ_HEAD(, chunk) chunks;
    struct stream_status status;
    bool closing;
};

/* Returns an error number. */
static int write_all(struct stream *stream, const char *bytes, size_t size)
{
    if (stream->descriptor < 0)
        return output_file_write(&stream->file, bytes, size);
    while (size) {
        ssize_t written = write(stream->descriptor, bytes, size);
        if (written >= 0) {
            bytes += written;
            size -= written;
        } else if (errno == EAGAIN) {
            /* A launched command can make the descriptors that it shares non-blocking. */
            poll(&(struct pollfd){.fd = stream->descriptor, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return errno;
        }
    }
    return 0;
}

/* As many whole lines as fit in an atomic write to a pipe. */
static size_t next_write_size(const struct stream *stream, const char *bytes, size_t size)
{
    if (stream->is_file || size <= PIPE_BUF)
        return size;
    const char *line_end = memrchr(bytes, '\n', PIPE_BUF);
    return line_end ? (size_t)(line_end + 1 - bytes) : PIPE_BUF;
}

static void drop_chunk(struct stream *stream, struct chunk *chunk)
{
    stream->status.backlog -= chunk->size - chunk->written;
    STAILQ_REMOVE(&stream->chunks, chunk, chunk, next);
    free(chunk->bytes);
    free(chunk);
}

/* The caller holds the lock, which is released during the write. */
static void write_some(struct stream *stream, struct chunk *chunk)
{
    const char *bytes = chunk->bytes + chunk->written;
    size_t size = next_write_size(stream, bytes, chunk->size - chunk->written);
    int error = stream->status.error;

    pthread_mutex_unlock(&stream->lock);
    error = error ?: write_all(stream, bytes, size);
    pthread_mutex_lock(&stream->lock);

    stream->status = (struct stream_status){
        .backlog = stream->status.backlog - size, .waiting_since_ns = now_ns(), .error = error};
    chunk->written += size;
    if (chunk->written == chunk->size)
        drop_chunk(stream, chunk);
}

static void destroy(struct stream *stream)
{
    while (!STAILQ_EMPTY(&stream->chunks))
        drop_chunk(stream, STAILQ_FIRST(&stream->chunks));
    free(stream);
}

static void *write_chunks(void *argument)
{
    struct stream *stream = argument;
    pthread_mutex_lock(&stream->lock);
    while (!stream->closing) {
        if (STAILQ_EMPTY(&stream->chunks)) {
            eventfd_write(stream->wake_fd, 1);
            pthread_cond_wait(&stream->changed, &stream->lock);
        } else {
            write_some(stream, STAILQ_FIRST(&stream->chunks));
        }
    }
    pthread_mutex_unlock(&stream->lock);
    destroy(stream);
    return NULL;
}

struct stream *stream_new(int descriptor, int wake_fd)
{
    struct stat file;
    struct stream *stream = NEW(struct stream);
    *stream = (struct stream){
        .descriptor = descriptor,
        .wake_fd = wake_fd,
        .is_file = fstat(descriptor, &file) == 0 && S_ISREG(file.st_mode),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .chunks = STAILQ_HEAD_INITIALIZER(stream->chunks),
    };
    return stream;
}

struct stream *stream_to_file(const struct output_file *file, int wake_fd)
{
    struct stream *stream = stream_new(-1, wake_fd);
    stream->file = *file;
    stream->is_file = true;
    return stream;
}

void stream_free(struct stream *stream)
{
    if (!stream->has_thread) {
        destroy(stream);
        return;
    }
    pthread_mutex_lock(&stream->lock);
    pthread_t thread = stream->thread;
    bool may_be_stuck = !STAILQ_EMPTY(&stream->chunks);
    stream->closing = true;
    pthread_cond_signal(&stream->changed);
    pthread_mutex_unlock(&stream->lock);
    if (may_be_stuck)
        pthread_detach(thread);
    else
        pthread_join(thread, NULL);
}

void stream_write(struct stream *stream, char *bytes, size_t size)
{
    pthread_mutex_lock(&stream->lock);
    if (!stream->has_thread)
        stream->has_thread = start_thread(&stream->thread, write_chunks, stream) == 0;
    struct chunk *current = STAILQ_FIRST(&stream->chunks);
    if (stream->file.is_replaced && current && STAILQ_NEXT(current, next))
        drop_chunk(stream, STAILQ_NEXT(current, next));
    if (stream->status.error) {
        free(bytes);
    } else {
        struct chunk *chunk = NEW(struct chunk);
        *chunk = (struct chunk){.bytes = bytes, .size = size};
        if (!current)
            stream->status.waiting_since_ns = now_ns();
        STAILQ_INSERT_TAIL(&stream->chunks, chunk, next);
        stream->status.backlog += size;
        pthread_cond_signal(&stream->changed);
    }
    /* The message that no thread can be had must get out too. */
    while (!stream->has_thread && !STAILQ_EMPTY(&stream->chunks))
        write_some(stream, STAILQ_FIRST(&stream->chunks));
    pthread_mutex_unlock(&stream->lock);
}

struct stream_status stream_status(struct stream *stream)
{
    pthread_mutex_lock(&stream->lock);
    struct stream_status status = stream->status;
    status.writing = !STAILQ_EMPTY(&stream->chunks);
    pthread_mutex_unlock(&stream->lock);
    int64_t progress_ns = stream->file.progress_ns;
    status.waiting_since_ns = MAX(status.waiting_since_ns, progress_ns);
    return status;
}

int stream_descriptor(const struct stream *stream)
{
    return stream->descriptor;
}
