#include "cli/destination.h"

#include "base/memory.h"
#include "cli/replace.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

static bool writes_to(int descriptor, const struct stat *file)
{
    struct stat own;
    return fstat(descriptor, &own) == 0 && own.st_dev == file->st_dev &&
           own.st_ino == file->st_ino && (fcntl(descriptor, F_GETFL) & (O_WRONLY | O_RDWR));
}

bool is_same_file(const char *name, const char *other_name)
{
    struct stat file, other;
    return stat(name, &file) == 0 && S_ISREG(file.st_mode) && stat(other_name, &other) == 0 &&
           file.st_dev == other.st_dev && file.st_ino == other.st_ino;
}

void standard_streams_open(struct standard_streams *standard)
{
    standard->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    standard->errors = stream_new(STDERR_FILENO, standard->wake_fd);

    /* One queue keeps notices and reports in order. */
    struct stat output;
    bool same = fstat(STDOUT_FILENO, &output) == 0 && writes_to(STDERR_FILENO, &output);
    standard->output = same ? standard->errors : stream_new(STDOUT_FILENO, standard->wake_fd);
}

void standard_streams_close(struct standard_streams *standard)
{
    if (standard->output != standard->errors)
        stream_free(standard->output);
    stream_free(standard->errors);
    close(standard->wake_fd);
}

struct destination destination_of_stream(struct stream *stream, const char *name)
{
    return (struct destination){.name = name, .stream = stream, .descriptor = -1};
}

/* Opening /dev/stdout again would lose its position, and fails if it is a socket. */
static struct stream *find_standard_stream(const char *name,
                                           const struct standard_streams *standard)
{
    struct stat file;
    if (stat(name, &file) != 0)
        return NULL;
    return writes_to(STDOUT_FILENO, &file)   ? standard->output
           : writes_to(STDERR_FILENO, &file) ? standard->errors
                                             : NULL;
}

/* A process that holds the descriptor would not see a file renamed over it. */
static bool names_a_descriptor(const char *name)
{
    return strncmp(name, "/dev/fd/", strlen("/dev/fd/")) == 0 ||
           strncmp(name, "/proc/", strlen("/proc/")) == 0;
}

static bool open_file(struct destination *destination, bool appends, int wake_fd)
{
    const char *name = destination->name;
    int descriptor = open(name, O_WRONLY | O_NOCTTY | O_CLOEXEC);
    if (descriptor < 0 && errno == ENOENT) {
        descriptor = open(name, O_WRONLY | O_CREAT | O_NOCTTY | O_CLOEXEC, 0666);
        destination->created = descriptor >= 0;
    }
    if (descriptor < 0)
        return false;

    struct stat file;
    if (fstat(descriptor, &file) == 0 && S_ISREG(file.st_mode) && !names_a_descriptor(name)) {
        destination->path = realpath(name, NULL);
        destination->mode = file.st_mode;
    }
    if (appends || !destination->path) {
        destination->descriptor = descriptor;
        destination->stream = stream_new(descriptor, wake_fd);
        return true;
    }
    /* A program that polls for the file must never find it empty. */
    close(descriptor);
    if (destination->created)
        unlink(destination->path);
    destination->created = false;
    return true;
}

bool destination_open(struct destination *destination, const char *name, bool appends,
                      const struct standard_streams *standard)
{
    if (strcmp(name, "-") == 0) {
        *destination = destination_of_stream(standard->output, "stdout");
        errno = EBADF;
        return fcntl(STDOUT_FILENO, F_GETFL) & (O_WRONLY | O_RDWR);
    }
    *destination = destination_of_stream(find_standard_stream(name, standard), name);
    return destination->stream || open_file(destination, appends, standard->wake_fd);
}

void destination_close(struct destination *destination)
{
    if (destination->descriptor >= 0) {
        stream_free(destination->stream);
        close(destination->descriptor);
    }
    if (destination->created && !destination->written && destination->path)
        unlink(destination->path);
    free(destination->path);
}

void destination_write(struct destination *destination, char *bytes, size_t size)
{
    bool first = !destination->written;
    destination->written = true;
    if (!destination->stream) {
        if (!replace_file(destination->path, destination->mode, bytes, size))
            destination->error = errno;
        free(bytes);
        return;
    }
    /* EINVAL means that it is not a regular file. */
    if (first && destination->descriptor >= 0 && ftruncate(destination->descriptor, 0) != 0 &&
        errno != EINVAL)
        destination->error = errno;
    stream_write(destination->stream, bytes, size);
}

struct stream_status destination_status(const struct destination *destination)
{
    if (destination->error || !destination->stream)
        return (struct stream_status){.error = destination->error};
    return stream_status(destination->stream);
}

int destination_descriptor(const struct destination *destination)
{
    return destination->stream ? stream_descriptor(destination->stream) : -1;
}
