#include "tracer/observers/targets/links.h"

#include "base/memory.h"
#include "tracer/os/proc.h"
#include "tracer/os/shortage.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { SLOTS = 1024, HANDLES = 32, READS_FOR_HANDLE = 16, NAME_SIZE = 48 };

struct slot {
    pid_t tid;
    int descriptor;
    uint64_t version;
    int64_t read_ns;
    unsigned reads;
    char *link;
};

/* A link that is read often is kept open with O_PATH, which halves the cost. It follows the
 * descriptor number, even if that is closed and reused. */
struct handle {
    pid_t tid; /* 0 if unused */
    int descriptor;
    int link;
};

struct links {
    struct slot slots[SLOTS];
    struct handle handles[HANDLES];
    uint64_t changes[SLOTS]; /* by descriptor */
    uint64_t global_changes;
};

struct links *links_new(void)
{
    return NEW(struct links);
}

static void drop_handle(struct handle *handle)
{
    if (handle->tid)
        close(handle->link);
    handle->tid = 0;
}

void links_free(struct links *links)
{
    for (size_t index = 0; index < HANDLES; index++)
        drop_handle(&links->handles[index]);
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

static ssize_t read_slot(struct slot *slot, struct handle *handle, char link[PATH_MAX])
{
    if (handle->tid == slot->tid && handle->descriptor == slot->descriptor) {
        ssize_t length = readlinkat(handle->link, "", link, PATH_MAX);
        if (length > 0)
            return length;
        drop_handle(handle);
    }
    char name[NAME_SIZE];
    name_link(name, slot->tid, slot->descriptor);
    if (++slot->reads % READS_FOR_HANDLE == 0) {
        drop_handle(handle);
        int opened = open(name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (may_keep_descriptor(opened))
            *handle = (struct handle){slot->tid, slot->descriptor, opened};
        else if (opened >= 0)
            close(opened);
    }
    return readlink(name, link, PATH_MAX);
}

const char *links_read(const struct fd_context *ctx, int descriptor, bool use_cache)
{
    struct links *links = ctx->links;
    pid_t tid = ctx->tid;
    unsigned hash = (unsigned)tid * 61 + (unsigned)descriptor;
    struct slot *slot = &links->slots[hash % SLOTS];
    uint64_t version = links->changes[(unsigned)descriptor % SLOTS] + links->global_changes;
    bool is_same = slot->tid == tid && slot->descriptor == descriptor;
    if (use_cache && is_same && slot->link && slot->version == version &&
        ctx->now - slot->read_ns < LINK_LIFETIME_NS)
        return slot->link;

    free(slot->link);
    *slot = (struct slot){tid, descriptor, version, ctx->now, is_same ? slot->reads : 0, NULL};
    char link[PATH_MAX];
    ssize_t length = read_slot(slot, &links->handles[hash % HANDLES], link);
    if (length > 0)
        slot->link = allocated(strndup(link, length));
    return slot->link;
}

void links_forget(struct links *links, int descriptor)
{
    links->changes[(unsigned)descriptor % SLOTS]++;
}

void links_forget_all(struct links *links)
{
    links->global_changes++;
}

uint64_t link_inode(const char *link)
{
    if (strncmp(link, "socket:[", 8) != 0 && strncmp(link, "pipe:[", 6) != 0)
        return 0;
    return strtoull(strchr(link, '[') + 1, NULL, 10);
}
