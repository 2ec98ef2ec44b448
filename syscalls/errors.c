#include "base/memory.h"
#include "syscalls/syscalls.h"

#include <string.h>

/* The kernel's own, which a tracer or a careless driver can expose. */
enum { FIRST_INTERNAL = 512, LAST_ERROR = 531 };
static const char *const internal[LAST_ERROR - FIRST_INTERNAL + 1] = {
    "ERESTARTSYS",
    "ERESTARTNOINTR",
    "ERESTARTNOHAND",
    "ENOIOCTLCMD",
    "ERESTART_RESTARTBLOCK",
    "EPROBE_DEFER",
    "EOPENSTALE",
    "ENOPARAM",
    NULL,
    "EBADHANDLE",
    "ENOTSYNC",
    "EBADCOOKIE",
    "ENOTSUPP",
    "ETOOSMALL",
    "ESERVERFAULT",
    "EBADTYPE",
    "EJUKEBOX",
    "EIOCBQUEUED",
    "ERECALLCONFLICT",
    "ENOGRACE",
};

const char *errno_name(int error)
{
    if (error >= FIRST_INTERNAL && error <= LAST_ERROR)
        return internal[error - FIRST_INTERNAL];
    return error > 0 ? strerrorname_np(error) : NULL;
}

int errno_by_name(const char *name)
{
    for (int error = 1; error <= LAST_ERROR; error++) {
        const char *known = errno_name(error);
        if (known && strcmp(known, name) == 0)
            return error;
    }
    return 0;
}
