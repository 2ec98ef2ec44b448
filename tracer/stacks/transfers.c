#include "tracer/stacks/transfers.h"

#include "tracer/proc/proc.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/major.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>

enum { MAX_DESCRIPTORS_EXAMINED = 256, NULL_MINOR = 3 };

static bool is_memory_device(const struct stat *file)
{
    return S_ISCHR(file->st_mode) && major(file->st_rdev) == MEM_MAJOR;
}

static struct fragile_descriptors examine(pid_t tid, int descriptor)
{
    struct stat file;
    if (!proc_stat_descriptor(tid, descriptor, &file))
        return (struct fragile_descriptors){0};
    if (is_memory_device(&file))
        return (struct fragile_descriptors){.device = minor(file.st_rdev) != NULL_MINOR};
    if (!S_ISFIFO(file.st_mode) && !S_ISSOCK(file.st_mode) && !S_ISCHR(file.st_mode))
        return (struct fragile_descriptors){0};

    AUTO_FREE char *name = format_text("fdinfo/%d", descriptor);
    AUTO_FREE char *details = proc_read(tid, name);
    uint64_t flags = details ? proc_number(details, "flags", 8) : 0;
    return (struct fragile_descriptors){.channel = !(flags & O_NONBLOCK) &&
                                                   (flags & O_ACCMODE) != O_RDONLY};
}

bool may_be_cut_short(const struct syscall_info *call, const uint64_t *arguments)
{
    int index = syscall_argument(call, ARG_MESSAGE_FLAGS);
    uint64_t flags = index >= 0 ? arguments[index] : 0;
    if (!(call->traits & TRAIT_CAN_BE_CUT_SHORT) || (flags & MSG_DONTWAIT))
        return false;
    return call->wait_rule != RULE_READ || (flags & MSG_WAITALL);
}

bool was_fragile_transfer(pid_t tid, const struct call *call, bool slept)
{
    const struct syscall_info *info = call->info;
    bool moves_bytes = (info->traits & TRAIT_RETURNS_BYTES) || info->id == SYSCALL_getrandom;
    if (!moves_bytes || call->result <= SMALL_TRANSFER)
        return false;
    if (info->id == SYSCALL_getrandom)
        return true;
    if (!may_be_cut_short(info, call->arguments))
        return examine(tid, (int)call->arguments[0]).device;
    if (call->result < LARGE_TRANSFER && !slept)
        return false;
    /* The calls with two descriptors, such as splice, name the one they write first or third. */
    return examine(tid, (int)call->arguments[0]).channel ||
           (info->arguments[2] == ARG_DESCRIPTOR && examine(tid, (int)call->arguments[2]).channel);
}

struct fragile_descriptors find_fragile_descriptors(pid_t tid)
{
    struct fragile_descriptors found = {0};
    AUTO_FREE char *path = format_text("/proc/%d/fd", tid);
    DIR *directory = opendir(path);
    if (!directory)
        return found;
    const struct dirent *entry;
    for (int count = 0; count < MAX_DESCRIPTORS_EXAMINED && (entry = readdir(directory)); count++) {
        if (entry->d_name[0] == '.')
            continue;
        struct fragile_descriptors one = examine(tid, atoi(entry->d_name));
        found.device |= one.device;
        found.channel |= one.channel;
    }
    closedir(directory);
    return found;
}
