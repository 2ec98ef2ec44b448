#include "tracer/observers/stacks/debug_file.h"

#include "tracer/observers/stacks/elf_file.h"

#include <crc.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define DEBUG_DIRECTORY "/usr/lib/debug"

enum { MAX_CANDIDATES = 4 };

static bool has_build_id(int file, const struct build_id *id)
{
    Elf *elf = elf_of_file(file);
    const void *bytes;
    bool same = elf && dwelf_elf_gnu_build_id(elf, &bytes) == (ssize_t)id->size &&
                memcmp(bytes, id->bytes, id->size) == 0;
    elf_end(elf);
    return same;
}

static char *path_by_build_id(const struct build_id *id)
{
    char digits[2 * MAX_BUILD_ID + 1];
    for (size_t i = 0; i < id->size; i++)
        snprintf(digits + 2 * i, 3, "%02x", id->bytes[i]);
    return format_text(DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", digits, digits + 2);
}

static size_t list_candidates(const struct module *module, int file, char **paths,
                              uint32_t *checksum)
{
    size_t count = 0;
    if (module->build_id.size > 1)
        paths[count++] = path_by_build_id(&module->build_id);

    Elf *elf = elf_of_file(file);
    const char *link = elf ? dwelf_elf_gnu_debuglink(elf, checksum) : NULL;
    const char *slash = strrchr(module->path, '/');
    if (link && slash) {
        int length = (int)(slash - module->path);
        if (strcmp(link, slash + 1) != 0)
            paths[count++] = format_text("%.*s/%s", length, module->path, link);
        paths[count++] = format_text("%.*s/.debug/%s", length, module->path, link);
        paths[count++] = format_text(DEBUG_DIRECTORY "%.*s/%s", length, module->path, link);
    }
    elf_end(elf);
    return count;
}

static struct target_file open_candidate(const char *path, const struct build_id *id,
                                         size_t max_copy)
{
    struct target_file file = target_file_open(0, AT_FDCWD, path, max_copy);
    if (file.descriptor < 0 || id->size == 0 || has_build_id(file.descriptor, id))
        return file;
    close(file.descriptor);
    return (struct target_file){.descriptor = -1};
}

struct debug_file debug_file_find(pid_t tid, const struct module *module, int file, size_t max_copy)
{
    struct debug_file debug = {.file.descriptor = -1, .by_checksum = module->build_id.size == 0};
    char *paths[MAX_CANDIDATES];
    size_t count = list_candidates(module, file, paths, &debug.checksum);
    for (size_t i = 0; i < count && !debug.path; i++) {
        AUTO_FREE char *inside = format_text("/proc/%d/root%s", tid, paths[i]);
        debug.file = open_candidate(inside, &module->build_id, max_copy);
        if (debug.file.descriptor < 0)
            debug.file = open_candidate(paths[i], &module->build_id, max_copy);
        if (debug.file.descriptor >= 0)
            debug.path = copy_text(paths[i]);
    }
    for (size_t i = 0; i < count; i++)
        free(paths[i]);
    return debug;
}

static uint32_t checksum_of(int file)
{
    uint32_t sum = 0;
    char bytes[1 << 14];
    ssize_t size;
    for (off_t offset = 0; (size = pread(file, bytes, sizeof bytes, offset)) > 0; offset += size)
        sum = crc32_update(sum, bytes, size);
    return sum;
}

int debug_file_open(const struct module *module)
{
    const struct debug_file *debug = &module->debug;
    bool found = module->files_task == TASK_DONE && debug->path;
    int file = found ? reopen_file(debug->file, debug->path).descriptor : -1;
    if (file < 0 || (debug->by_checksum ? checksum_of(file) == debug->checksum
                                        : has_build_id(file, &module->build_id)))
        return file;
    close(file);
    return -1;
}
