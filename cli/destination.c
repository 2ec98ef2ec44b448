#include "cli/destination.h"

#include "base/memory.h"
#include "cli/console.h"
#include "cli/job.h"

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

bool destination_is_file(const struct destination *destination, const char *name)
{
    struct stat file;
    return S_ISREG(destination->file.st_mode) && stat(name, &file) == 0 &&
           file.st_dev == destination->file.st_dev && file.st_ino == destination->file.st_ino;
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
static struct stream *find_standard_stream(const struct stat *file,
                                           const struct standard_streams *standard)
{
    return writes_to(STDOUT_FILENO, file)   ? standard->output
           : writes_to(STDERR_FILENO, file) ? standard->errors
                                            : NULL;
}

static bool open_by_name(struct destination *destination, bool appends,
                         const struct standard_streams *standard)
{
    struct output_file file;
    int error = output_file_check(&file, destination->name, appends);
    if (error && (error != ENOENT || stat(destination->name, &file.stat) != 0)) {
        errno = error;
        return false;
    }
    destination->file = file.stat;
    if ((destination->stream = find_standard_stream(&file.stat, standard)))
        return true;
    if (!error) {
        destination->stream = stream_to_file(&file, standard->wake_fd);
        destination->is_replaced = file.is_replaced;
    } else if ((destination->descriptor =
                    open(destination->name, O_WRONLY | O_NOCTTY | O_CLOEXEC)) >= 0) {
        destination->stream = stream_new(destination->descriptor, standard->wake_fd);
    }
    return destination->owns_stream = destination->stream;
}

bool destination_open(struct destination *destination, const char *name, bool appends,
                      const struct standard_streams *standard)
{
    if (strcmp(name, "-") == 0) {
        *destination = destination_of_stream(standard->output, "stdout");
        errno = EBADF;
        return fcntl(STDOUT_FILENO, F_GETFL) & (O_WRONLY | O_RDWR);
    }
    *destination = destination_of_stream(NULL, name);
    AUTO_FREE char *message = format_error("cannot write to %s: it was still being opened", name);
    job_fail_on_signal(message);
    bool opened = open_by_name(destination, appends, standard);
    job_fail_on_signal(NULL);
    return opened;
}

void destination_close(struct destination *destination)
{
    if (destination->owns_stream)
        stream_free(destination->stream);
    close_at_scope_end(&destination->descriptor);
}

void destination_write(struct destination *destination, char *bytes, size_t size)
{
    /* A regular file here is one of our own descriptors, as with /dev/fd/3. */
    if (!destination->written && destination->descriptor >= 0 &&
        S_ISREG(destination->file.st_mode) && ftruncate(destination->descriptor, 0) != 0)
        destination->error = errno;
    destination->written = true;
    stream_write(destination->stream, bytes, size);
}

struct stream_status destination_status(const struct destination *destination)
{
    if (destination->error)
        return (struct stream_status){.error = destination->error};
    return stream_status(destination->stream);
}
