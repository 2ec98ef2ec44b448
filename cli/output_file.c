/* Only the public functions here run outside the child, so the rest must not allocate or lock. */
#include "cli/output_file.h"

#include "base/clock.h"
#include "base/memory.h"
#include "tracer/os/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define TEMP_NAME ".lattrace-XXXXXX"

enum { WRITE_SIZE = 64 << 10 };

struct request {
    bool (*serve)(const struct request *request); /* false with errno on failure */
    struct output_file *file;
    const char *name;
    const char *bytes;
    size_t size;
    bool begun;
    int error;
};

/* Network file systems may report a full disk only at close. */
static bool write_and_close(int descriptor, const struct request *request)
{
    for (size_t done = 0; done < request->size;) {
        ssize_t written =
            write(descriptor, request->bytes + done, MIN(request->size - done, WRITE_SIZE));
        if (written < 0) {
            close_at_scope_end(&descriptor);
            return false;
        }
        done += written;
        request->file->progress_ns = now_ns();
    }
    return close(descriptor) == 0;
}

static bool write_in_place(const struct request *request)
{
    int position = request->file->is_begun ? O_APPEND : O_TRUNC;
    int descriptor = open(request->file->path, O_WRONLY | O_CREAT | O_CLOEXEC | position, 0666);
    return descriptor >= 0 && write_and_close(descriptor, request);
}

/* Creates a temporary file with the owner and mode of PATH. Returns its descriptor, or -1. */
static int create_temp_file(const char *path, unsigned new_file_mode, char *name)
{
    struct stat old = {.st_mode = new_file_mode, .st_uid = -1, .st_gid = -1};
    if (lstat(path, &old) == 0 && (!S_ISREG(old.st_mode) || old.st_nlink > 1)) {
        errno = EMLINK;
        return -1;
    }
    int descriptor = mkostemp(name, O_CLOEXEC);
    if (descriptor < 0)
        return -1;
    if (fchown(descriptor, old.st_uid, old.st_gid) == 0 &&
        fchmod(descriptor, old.st_mode & ACCESSPERMS) == 0)
        return descriptor;
    close(descriptor);
    unlink(name);
    return -1;
}

static bool replace(const struct request *request)
{
    const char *path = request->file->path;
    char temp_file[PATH_MAX + sizeof TEMP_NAME];
    memcpy(mempcpy(temp_file, path, basename(path) - path), TEMP_NAME, sizeof TEMP_NAME);

    int descriptor = create_temp_file(path, request->file->stat.st_mode, temp_file);
    if (descriptor < 0)
        return errno != ENOSPC && errno != EDQUOT && write_in_place(request);

    bool written = write_and_close(descriptor, request);
    if (written && rename(temp_file, path) == 0)
        return true;
    int error = errno;
    unlink(temp_file);
    errno = error;
    /* A file that is a mount point cannot be renamed over. */
    return written && write_in_place(request);
}

static bool check(const struct request *request)
{
    struct output_file *file = request->file;
    bool exists = stat(request->name, &file->stat) == 0;
    if (exists && !S_ISREG(file->stat.st_mode)) {
        errno = ENOENT;
        return false;
    }
    AUTO_CLOSE int descriptor =
        open(request->name, O_WRONLY | O_CLOEXEC | (exists ? 0 : O_CREAT), 0666);
    if (descriptor < 0 || fstat(descriptor, &file->stat) != 0)
        return false;
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    /* A name in /proc leads to another's descriptor, whose holder would not see a file renamed over
     * it, or into another's mounts. */
    if (strncmp(request->name, "/proc/", strlen("/proc/")) == 0 ||
        readlink(link, file->path, sizeof file->path - 1) < 0) {
        strncpy(file->path, request->name, sizeof file->path - 1);
        file->is_replaced = false;
    }
    /* A program that polls for the file must never find it empty. */
    if (!exists)
        unlink(file->path);
    return true;
}

static void serve(void *data)
{
    struct request *request = data;
    request->begun = true;
    request->error = request->serve(request) ? 0 : errno;
}

static int serve_in_child(struct request request)
{
    request.error = EINTR; /* if the child is killed */
    /* A report is not given up for want of a process. */
    if (!run_in_child(serve, &request, -1) && !request.begun)
        serve(&request);
    return request.error;
}

int output_file_check(struct output_file *file, const char *name, bool appends)
{
    *file = (struct output_file){.is_replaced = !appends};
    return serve_in_child((struct request){.serve = check, .file = file, .name = name});
}

int output_file_write(struct output_file *file, const char *bytes, size_t size)
{
    int error =
        serve_in_child((struct request){.serve = file->is_replaced ? replace : write_in_place,
                                        .file = file,
                                        .bytes = bytes,
                                        .size = size});
    file->is_begun = !file->is_replaced;
    return error;
}
