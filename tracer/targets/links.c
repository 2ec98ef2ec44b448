#include "tracer/targets/links.h"

#include "base/memory.h"
#include "tracer/proc/proc.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SLOTS = 1024, NAME_SIZE = 48 };

struct slot {
    pid_t tid;
    int descriptor;
    uint64_t version;
    int64_t read_ns;
    char *link;
};

struct links {
    struct slot slots[SLOTS];
    uint64_t changes[SLOTS]; /* by descriptor */
    uint64_t sweeping_changes;
};

struct links *links_new(void)
{
    return NEW(struct links);
}

void links_free(struct links *links)
{
    for (size_t index = 0; index < SLOTS; index++)
        free(links->slots[index].link);
    free(links);
}

static void name_link(char name[NAME_SIZE], pid_t tid, int descriptor)
{
    if (descriptor == LINK_CWD || descriptor == LINK_ROOT)
        snprintf(name, NAME_SIZE, "/proc/%d/%s", tid, descriptor == LINK_CWD ? "cwd" : "root");
    else
        snprintf(name, NAME_SIZE, "/proc/%d/fd/%d", tid, descriptor);
}

const char *links_read(struct links *links, pid_t tid, int descriptor, bool trust, int64_t now)
{
    struct slot *slot = &links->slots[((unsigned)tid * 61 + (unsigned)descriptor) % SLOTS];
    uint64_t version = links->changes[(unsigned)descriptor % SLOTS] + links->sweeping_changes;
    if (trust && slot->tid == tid && slot->descriptor == descriptor && slot->version == version &&
        now - slot->read_ns < LINK_LIFETIME_NS)
        return slot->link;

    char name[NAME_SIZE], link[PATH_MAX];
    name_link(name, tid, descriptor);
    ssize_t length = readlink(name, link, sizeof link);
    free(slot->link);
    *slot = (struct slot){0};
    if (length > 0)
        *slot = (struct slot){tid, descriptor, version, now, allocated(strndup(link, length))};
    return slot->link;
}

void links_forget(struct links *links, int descriptor)
{
    links->changes[(unsigned)descriptor % SLOTS]++;
}

void links_forget_all(struct links *links)
{
    links->sweeping_changes++;
}

uint64_t link_inode(const char *link)
{
    if (strncmp(link, "socket:[", 8) != 0 && strncmp(link, "pipe:[", 6) != 0)
        return 0;
    return strtoull(strchr(link, '[') + 1, NULL, 10);
}

bool descriptor_stat(pid_t tid, int descriptor, mode_t *mode, uint64_t *inode)
{
    char name[NAME_SIZE];
    struct statx status;
    name_link(name, tid, descriptor);
    if (statx(AT_FDCWD, name, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &status) != 0)
        return false;
    *mode = status.stx_mode;
    *inode = status.stx_ino;
    return true;
}

char *descriptor_info(pid_t tid, int descriptor)
{
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "fdinfo/%d", descriptor);
    return proc_read(tid, name);
}

int descriptor_flags(pid_t tid, int descriptor)
{
    AUTO_FREE char *info = descriptor_info(tid, descriptor);
    const char *flags = info ? proc_field(info, "flags") : NULL;
    return flags ? (int)strtol(flags, NULL, 8) : -1;
}
