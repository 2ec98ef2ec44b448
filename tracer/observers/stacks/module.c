#include "tracer/observers/stacks/module.h"

#include "base/clock.h"
#include "base/lookup.h"
#include "tracer/observers/stacks/debug_file.h"
#include "tracer/observers/stacks/symbols.h"
#include "tracer/os/target_file.h"

#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { MAX_MODULES = 16384, MAX_HELD_DESCRIPTORS = 256, MAX_COPIED_BYTES = 64 << 20 };

struct modules {
    Hash_table *by_key;
    size_t descriptors_left;
    size_t copy_bytes_left;
};

static void close_if_open(int descriptor)
{
    close_at_scope_end(&descriptor);
}

static void free_module(void *entry)
{
    struct module *module = entry;
    libdw_table_free(module->libdw_table);
    symbols_free(module->symbols);
    close_if_open(module->file);
    close_if_open(module->debug.descriptor);
    close_if_open(module->perf_map.file);
    close_if_open(module->perf_map.directory);
    free(module->debug.path);
    free(module->copy.bytes);
    free(module->path);
    free(module);
}

struct modules *modules_new(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    struct modules *modules = NEW(struct modules);
    modules->by_key = lookup_by_id_new(free_module);
    modules->descriptors_left = MIN(MAX_HELD_DESCRIPTORS, limit.rlim_cur / 4);
    modules->copy_bytes_left = MAX_COPIED_BYTES;
    return modules;
}

void modules_free(struct modules *modules)
{
    hash_free(modules->by_key);
    free(modules);
}

static size_t module_count(const struct modules *modules)
{
    return hash_get_n_entries(modules->by_key);
}

/* Takes over PATH. */
static struct module *add_module(struct modules *modules, uint64_t key, enum module_kind kind,
                                 char *path)
{
    struct module *module = NEW(struct module);
    module->key = key;
    module->number = module_count(modules);
    module->kind = kind;
    module->path = path;
    module->file = module->debug.descriptor = -1;
    module->perf_map.file = module->perf_map.directory = -1;
    return lookup_add(modules->by_key, module);
}

static void hold_or_close(struct modules *modules, int *descriptor)
{
    if (*descriptor < 0)
        return;
    if (modules->descriptors_left > 0) {
        modules->descriptors_left--;
    } else {
        close(*descriptor);
        *descriptor = -1;
    }
}

static int open_mapped_file(const struct image *image, const struct mapping *code,
                            struct stat *status)
{
    int file = mapping_open(image->tid, code);
    if (file >= 0)
        fstat(file, status);
    return file;
}

/* Inode numbers are reused and files overwritten, and only a build id is sure to differ then. */
static uint64_t key_of_image(const struct image *image, const struct mapping *code,
                             const struct build_id *id, uint64_t fingerprint)
{
    struct stat status = {0};
    if (id->size == 0)
        close_if_open(open_mapped_file(image, code, &status));
    uint64_t parts[] = {fingerprint, code->device, code->inode, timespec_to_ns(status.st_mtim)};
    uint64_t key = hash_bytes(id->bytes, id->size, hash_bytes(parts, sizeof parts, 0));
    AUTO_FREE char *path = path_without_deleted(code->path);
    return hash_bytes(path, strlen(path), key);
}

static void open_files(struct modules *modules, struct module *module, const struct image *image,
                       const struct mapping *code)
{
    module->file = open_mapped_file(image, code, &module->file_status);
    module->debug = debug_file_find(image->tid, module);
    if (module->file < 0) {
        module->copy = image_copy(image, modules->copy_bytes_left);
        modules->copy_bytes_left -= module->copy.filled;
    }
    hold_or_close(modules, &module->file);
    hold_or_close(modules, &module->debug.descriptor);
}

struct module *module_of_image(struct modules *modules, const struct image *image,
                               const struct mapping *code, uint64_t fingerprint)
{
    struct build_id id = image_build_id(image);
    uint64_t key = key_of_image(image, code, &id, fingerprint);
    struct module *module = lookup_id(modules->by_key, key);
    if (module || module_count(modules) >= MAX_MODULES)
        return module;

    module = add_module(modules, key, MODULE_ELF, path_without_deleted(code->path));
    module->is_64_bit = image->is_64_bit;
    module->eh_frame_hdr = image_eh_frame_hdr(image);
    module->start = image->start;
    module->end = image->end;
    module->size_by_headers = image->file_size;
    module->first_bias = image->bias;
    module->build_id = id;
    open_files(modules, module, image, code);
    return module;
}

struct module *module_of_jit(struct modules *modules, pid_t tid)
{
    if (module_count(modules) >= MAX_MODULES)
        return NULL;
    struct module *module =
        add_module(modules, module_count(modules), MODULE_JIT, copy_text("[jit]"));
    module->perf_map = perf_map_locate(tid);
    hold_or_close(modules, &module->perf_map.file);
    hold_or_close(modules, &module->perf_map.directory);
    return module;
}

struct module *module_of_label(struct modules *modules, const char *label)
{
    uint64_t key = hash_bytes(label, strlen(label), 0);
    struct module *module = lookup_id(modules->by_key, key);
    return module ? module : add_module(modules, key, MODULE_LABEL, copy_text(label));
}

static bool is_same_file(const struct module *module, const struct stat *now)
{
    const struct stat *then = &module->file_status;
    return now->st_dev == then->st_dev && now->st_ino == then->st_ino &&
           now->st_size == then->st_size &&
           timespec_to_ns(now->st_mtim) == timespec_to_ns(then->st_mtim);
}

int module_open(const struct module *module)
{
    struct stat now;
    int file = module->file_status.st_ino ? reopen_file(module->file, module->path) : -1;
    if (file >= 0 && fstat(file, &now) == 0 && is_same_file(module, &now))
        return file;
    close_if_open(file);
    return -1;
}

bool module_is_intact_at(const struct module *module, pid_t tid, const char *path)
{
    AUTO_FREE char *in_its_root = format_text("/proc/%d/root%s", tid, path);
    struct stat now;
    return stat(in_its_root, &now) == 0 && is_same_file(module, &now) &&
           (uint64_t)now.st_size >= module->size_by_headers;
}
