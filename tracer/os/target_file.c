#include "tracer/os/target_file.h"

#include "tracer/os/proc.h"
#include "tracer/os/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { MAX_PATHS = 4 };

/* By the names in mountinfo and the numbers of statfs. Any other may have a server. */
static const struct file_system {
    const char *name;
    uint32_t magic;
} local_file_systems[] = {
    {"ext2", 0xef53},          {"ext3", 0xef53},         {"ext4", 0xef53},
    {"xfs", 0x58465342},       {"btrfs", 0x9123683e},    {"zfs", 0x2fc12fc1},
    {"f2fs", 0xf2f52010},      {"bcachefs", 0xca451a4e}, {"overlay", 0x794c7630},
    {"squashfs", 0x73717368},  {"erofs", 0xe0f5e1e2},    {"iso9660", 0x9660},
    {"vfat", 0x4d44},          {"ubifs", 0x24051905},    {"tmpfs", 0x01021994},
    {"devtmpfs", 0x01021994},  {"rootfs", 0x858458f6},   {"ramfs", 0x858458f6},
    {"hugetlbfs", 0x958458f6},
};

static bool is_local_type(const char *name, uint32_t magic)
{
    for (size_t i = 0; i < COUNT_OF(local_file_systems); i++) {
        if (local_file_systems[i].magic == magic || strcmp(local_file_systems[i].name, name) == 0)
            return true;
    }
    return false;
}

/* A table that is late leaves TYPE as it is, and counts as an answer. */
static bool find_mount_type(pid_t tid, dev_t device, char type[static 32])
{
    AUTO_FREE char *mounts = proc_read(tid, "mountinfo");
    if (!mounts)
        return errno == ETIMEDOUT;
    for (char *rest = mounts, *line; (line = strsep(&rest, "\n"));) {
        unsigned major, minor;
        const char *separator = strstr(line, " - ");
        if (separator && sscanf(line, "%*d %*d %u:%u", &major, &minor) == 2 &&
            makedev(major, minor) == device)
            return sscanf(separator, " - %31s", type) == 1;
    }
    return false;
}

static bool is_shared_memory(dev_t device)
{
    struct stat status;
    AUTO_CLOSE int file = memfd_create("", MFD_CLOEXEC);
    return file >= 0 && fstat(file, &status) == 0 && status.st_dev == device;
}

bool mapping_is_local(pid_t tid, const struct mapping *mapping)
{
    char type[32] = "unknown";
    if (!mapping->inode)
        return true;
    /* A process in a chroot does not list the mounts outside it. */
    if (find_mount_type(tid, mapping->device, type) ||
        find_mount_type(gettid(), mapping->device, type))
        return is_local_type(type, 0);
    /* Under overlayfs, maps may show a disk that only the host has mounted. */
    return major(mapping->device) != 0 || is_shared_memory(mapping->device);
}

/* Sends DESCRIPTOR or, if that is -1, returns the one that is waiting. */
static int pass_descriptor(int socket, int descriptor)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof descriptor)];
    } control = {.bytes = {0}};
    struct msghdr message = {.msg_control = &control, .msg_controllen = sizeof control};
    control.header = (struct cmsghdr){CMSG_LEN(sizeof descriptor), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(&control.header), &descriptor, sizeof descriptor);
    if (descriptor >= 0)
        sendmsg(socket, &message, MSG_NOSIGNAL);
    else if (recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) == 0)
        memcpy(&descriptor, CMSG_DATA(&control.header), sizeof descriptor);
    return descriptor;
}

struct search {
    int directory; /* our own duplicate, or -1 */
    struct {
        char *path;
        ino_t inode; /* that it must have, or 0 */
    } candidates[MAX_PATHS];
    mode_t type;
    size_t max_copy;
    struct target_file found;
};

static int copy_file(int file, off_t size)
{
    int copy = memfd_create("lattrace copy", 0);
    for (off_t offset = 0; offset < size;) {
        if (sendfile(copy, file, &offset, size - offset) <= 0)
            return -1;
    }
    return lseek(copy, 0, SEEK_SET) == 0 ? copy : -1;
}

/* In the child, whose exit closes what it has opened. PLACE is an O_PATH descriptor. */
static int open_or_copy(struct search *search, int place)
{
    char path[32];
    struct statfs system;
    snprintf(path, sizeof path, "/proc/self/fd/%d", place);
    bool local = statfs(path, &system) == 0 && is_local_type("", system.f_type);
    if (search->type == S_IFDIR)
        return local ? place : -1;
    off_t size = search->found.status.st_size;
    if (!local && (size == 0 || (size_t)size > search->max_copy))
        return -1;
    int file = open(path, O_RDONLY | O_NONBLOCK);
    search->found.is_copy = !local;
    return local || file < 0 ? file : copy_file(file, size);
}

/* O_PATH, as a path from a tracee might name a FIFO or a device. Devices are not compared:
 * overlayfs and btrfs show another one in maps than in stat. */
static void search_in_child(void *data)
{
    struct search *search = data;
    int directory = search->directory < 0 ? AT_FDCWD : pass_descriptor(KEPT_DESCRIPTOR, -1);
    int file = -1;
    for (size_t i = 0; file < 0 && i < MAX_PATHS && search->candidates[i].path; i++) {
        struct stat status;
        ino_t inode = search->candidates[i].inode;
        int place = openat(directory, search->candidates[i].path, O_PATH);
        if (place < 0 || fstat(place, &status) != 0 || (status.st_mode & S_IFMT) != search->type ||
            (inode && status.st_ino != inode))
            continue;
        search->found.status = status;
        file = open_or_copy(search, place);
    }
    if (file >= 0)
        pass_descriptor(KEPT_DESCRIPTOR, file);
}

static void run_search(void *data)
{
    struct search *search = data;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends) != 0)
        return;
    if (search->directory >= 0)
        pass_descriptor(ends[0], search->directory);
    run_in_child(search_in_child, search, ends[1]);
    search->found.descriptor = pass_descriptor(ends[0], -1);
    close(ends[0]);
    close(ends[1]);
}

static void discard_search(void *data)
{
    struct search *search = data;
    close_at_scope_end(&search->directory);
    close_at_scope_end(&search->found.descriptor);
    for (size_t i = 0; i < MAX_PATHS; i++)
        free(search->candidates[i].path);
    free(search);
}

/* Takes over what REQUEST holds. */
static struct target_file find(pid_t tid, struct search request)
{
    struct target_file found = request.found = (struct target_file){.descriptor = -1};
    struct search *search = NEW(struct search);
    *search = request;
    if (run_with_deadline(tid, RESOURCE_PATHS, (struct work){run_search, discard_search, search})) {
        found = search->found;
        search->found.descriptor = -1;
        discard_search(search);
    }
    return found;
}

struct target_file target_file_open(pid_t tid, int directory, const char *path, size_t max_copy)
{
    return find(tid, (struct search){.directory = fcntl(directory, F_DUPFD_CLOEXEC, 0),
                                     .candidates = {{copy_text(path)}},
                                     .type = S_IFREG,
                                     .max_copy = max_copy});
}

struct target_file target_directory_open(pid_t tid, const char *path)
{
    return find(
        tid, (struct search){.directory = -1, .candidates = {{copy_text(path)}}, .type = S_IFDIR});
}

struct target_file target_file_of(pid_t tid, const struct mapping *mapping, size_t max_copy)
{
    ino_t inode = mapping->inode;
    if (!inode)
        return (struct target_file){.descriptor = -1};
    char *privileged =
        format_text("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid, mapping->start, mapping->end);
    char *in_its_root = format_text("/proc/%d/root%s", tid, mapping->path);
    return find(tid, (struct search){.directory = -1,
                                     .candidates = {{privileged},
                                                    {in_its_root, inode},
                                                    {copy_text(mapping->path), inode},
                                                    {format_text("/proc/%d/exe", tid), inode}},
                                     .type = S_IFREG,
                                     .max_copy = max_copy});
}

int mapping_open(pid_t tid, const struct mapping *mapping)
{
    return target_file_of(tid, mapping, MAX_FILE_COPY).descriptor;
}
