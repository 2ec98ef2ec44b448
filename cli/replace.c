#include "cli/replace.h"

#include "base/memory.h"
#include "cli/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Network file systems may report a full disk only at close. */
static bool write_and_close(int descriptor, const char *bytes, size_t size)
{
    if (write_all(descriptor, bytes, size))
        return close(descriptor) == 0;
    close_at_scope_end(&descriptor);
    return false;
}

static bool rewrite_in_place(const char *path, const char *bytes, size_t size)
{
    int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    return descriptor >= 0 && write_and_close(descriptor, bytes, size);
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

bool replace_file(const char *path, unsigned new_file_mode, const char *bytes, size_t size)
{
    const char *slash = strrchr(path, '/');
    int directory_length = slash ? (int)(slash + 1 - path) : 0;
    AUTO_FREE char *temp_file = format_text("%.*s.lattrace-XXXXXX", directory_length, path);

    int descriptor = create_temp_file(path, new_file_mode, temp_file);
    if (descriptor < 0)
        return errno != ENOSPC && errno != EDQUOT && rewrite_in_place(path, bytes, size);

    bool written = write_and_close(descriptor, bytes, size);
    if (written && rename(temp_file, path) == 0)
        return true;
    int error = errno;
    unlink(temp_file);
    errno = error;
    /* A file that is a mount point cannot be renamed over. */
    return written && rewrite_in_place(path, bytes, size);
}
