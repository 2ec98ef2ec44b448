#include "cli/stream.h"

#include "base/clock.h"
#include "base/memory.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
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

bool write_all(int descriptor, const char *bytes, size_t size)
{
    while (size) {
        ssize_t written = write(descriptor, bytes, size);
        if (written >= 0) {
            bytes += written;
            size -= written;
        } else if (errno == EAGAIN) {
            /* A launched command can make the descriptors that it shares non-blocking. */
            poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return false;
        }
    }
    return true;
}

/* As many whole lines as fit in an atomic write to a pipe. */
static size_t next_write_size(const struct stream *stream, const char *bytes, size_t size)
{
    if (stream->is_file || size <= PIPE_BUF)
        return size;
    const char *line_end = memrchr(bytes, '\n', PIPE_BUF);
    return line_end ? (size_t)(line_end + 1 - bytes) : PIPE_BUF;
}

static void drop_first_chunk(struct stream *stream)
{
    struct chunk *chunk = STAILQ_FIRST(&stream->chunks);
    STAILQ_REMOVE_HEAD(&stream->chunks, next);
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
    if (!error && !write_all(stream->descriptor, bytes, size))
        error = errno;
    pthread_mutex_lock(&stream->lock);

    stream->status = (struct stream_status){stream->status.backlog - size, now_ns(), error};
    chunk->written += size;
    if (chunk->written == chunk->size)
        drop_first_chunk(stream);
}

static void destroy(struct stream *stream)
{
    while (!STAILQ_EMPTY(&stream->chunks))
        drop_first_chunk(stream);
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

static void start_thread(struct stream *stream)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    stream->status.error = pthread_create(&stream->thread, NULL, write_chunks, stream);
    stream->has_thread = !stream->status.error;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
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

void stream_free(struct stream *stream)
{
    if (!stream->has_thread) {
        destroy(stream);
        return;
    }
    pthread_mutex_lock(&stream->lock);
    pthread_t thread = stream->thread;
    bool may_be_stuck = stream->status.backlog;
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
    if (!stream->has_thread && !stream->status.error)
        start_thread(stream);
    if (stream->status.error || !size) {
        free(bytes);
    } else {
        struct chunk *chunk = NEW(struct chunk);
        *chunk = (struct chunk){.bytes = bytes, .size = size};
        STAILQ_INSERT_TAIL(&stream->chunks, chunk, next);
        if (!stream->status.backlog)
            stream->status.waiting_since_ns = now_ns();
        stream->status.backlog += size;
        pthread_cond_signal(&stream->changed);
    }
    pthread_mutex_unlock(&stream->lock);
}

struct stream_status stream_status(struct stream *stream)
{
    pthread_mutex_lock(&stream->lock);
    struct stream_status status = stream->status;
    pthread_mutex_unlock(&stream->lock);
    return status;
}

int stream_descriptor(const struct stream *stream)
{
    return stream->descriptor;
}
