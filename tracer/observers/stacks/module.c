#include "tracer/observers/stacks/module.h"

#include "base/clock.h"
#include "base/lookup.h"
#include "tracer/observers/stacks/debug_file.h"
#include "tracer/observers/stacks/symbols.h"
#include "tracer/os/target_file.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { MAX_MODULES = 16384, MAX_HELD_DESCRIPTORS = 256, MAX_COPIED_BYTES = 512 << 20 };
enum { MAX_IMAGE_COPY = 64 << 20, POLL_US = 2000 };
#define FILES_PATIENCE_NS (300 * NS_PER_MS)

struct modules {
    Hash_table *by_key;
};

/* Of all modules, since a task may outlive its table. */
static atomic_size_t held_descriptors, copied_bytes;

static void release_module(void *entry)
{
    struct module *module = entry;
    if (--module->references > 0)
        return;
    held_descriptors -= module->held_descriptors;
    copied_bytes -= module->copied_bytes;
    libdw_table_free(module->libdw_table);
    symbols_free(module->symbols);
    close_at_scope_end(&module->file.descriptor);
    close_at_scope_end(&module->debug.file.descriptor);
    close_at_scope_end(&module->perf_map.file);
    close_at_scope_end(&module->perf_map.directory);
    free(module->debug.path);
    free(module->copy.bytes);
    free(module->path);
    free(module);
}

struct modules *modules_new(void)
{
    struct modules *modules = NEW(struct modules);
    modules->by_key = lookup_by_id_new(release_module);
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
    module->references = 1;
    module->file.descriptor = module->debug.file.descriptor = -1;
    module->perf_map.file = module->perf_map.directory = -1;
    return lookup_add(modules->by_key, module);
}

/* Inode numbers are reused and files overwritten, and only a build id is sure to differ then. */
static uint64_t key_of_image(const struct image *image, const struct mapping *code,
                             const struct build_id *id, uint64_t fingerprint)
{
    struct target_file file = {.descriptor = -1};
    if (id->size == 0 && mapping_is_local(image->tid, code))
        file = target_file_of(image->tid, code, 0);
    close_at_scope_end(&file.descriptor);
    uint64_t parts[] = {fingerprint, code->device, code->inode,
                        timespec_to_ns(file.status.st_mtim)};
    uint64_t key = hash_bytes(id->bytes, id->size, hash_bytes(parts, sizeof parts, 0));
    AUTO_FREE char *path = path_without_deleted(code->path);
    return hash_bytes(path, strlen(path), key);
}

struct module *module_of_image(struct modules *modules, const struct image *image,
                               const struct build_id *id, const struct mapping *code,
                               uint64_t fingerprint)
{
    uint64_t key = key_of_image(image, code, id, fingerprint);
    struct module *module = lookup_id(modules->by_key, key);
    if (module || module_count(modules) >= MAX_MODULES)
        return module;

    module = add_module(modules, key, MODULE_ELF, path_without_deleted(code->path));
    module->is_local = mapping_is_local(image->tid, code);
    module->is_64_bit = image->is_64_bit;
    module->start = image->start;
    module->end = image->end;
    module->first_bias = image->bias;
    module->build_id = *id;
    return module;
}

struct module *module_of_jit(struct modules *modules)
{
    if (module_count(modules) >= MAX_MODULES)
        return NULL;
    return add_module(modules, module_count(modules), MODULE_JIT, copy_text("[jit]"));
}

struct module *module_of_label(struct modules *modules, const char *label)
{
    uint64_t key = hash_bytes(label, strlen(label), 0);
    struct module *module = lookup_id(modules->by_key, key);
    return module ? module : add_module(modules, key, MODULE_LABEL, copy_text(label));
}

struct task {
    struct module *module;
    _Atomic enum task_state *state;
    void (*run)(struct module *module); /* or NULL, to find the files from what follows */
    pid_t tid;
    uint64_t header;
    struct mapping code;
};

static void hold_or_close(struct module *module, int *descriptor)
{
    if (*descriptor < 0)
        return;
    if (held_descriptors < MIN(MAX_HELD_DESCRIPTORS, (size_t)sysconf(_SC_OPEN_MAX) / 4)) {
        held_descriptors++;
        module->held_descriptors++;
    } else {
        close(*descriptor);
        *descriptor = -1;
    }
}

static size_t room_for_copy(size_t most)
{
    size_t used = copied_bytes;
    return used < MAX_COPIED_BYTES ? MIN(most, MAX_COPIED_BYTES - used) : 0;
}

static void count_copy(struct module *module, size_t size)
{
    copied_bytes += size;
    module->copied_bytes += size;
}

static void keep_file(struct module *module, struct target_file *file)
{
    hold_or_close(module, &file->descriptor);
    if (file->is_copy && file->descriptor >= 0)
        count_copy(module, file->status.st_size);
}

static void find_elf_files(const struct task *task)
{
    struct module *module = task->module;
    struct image image;
    bool has_image = image_read(task->tid, task->header, &task->code, &image);
    module->eh_frame_hdr = has_image ? image_eh_frame_hdr(&image) : 0;
    module->file = target_file_of(task->tid, &task->code, room_for_copy(MAX_FILE_COPY));
    if (module->file.descriptor < 0 && has_image)
        module->copy = image_copy(&image, room_for_copy(MAX_IMAGE_COPY));
    count_copy(module, module->copy.filled);
    AUTO_CLOSE int file = fcntl(module->file.descriptor, F_DUPFD_CLOEXEC, 0);
    keep_file(module, &module->file);
    /* The search for a debug file may hang on another mount. */
    module->has_file = true;
    module->debug = debug_file_find(task->tid, module, file, room_for_copy(MAX_FILE_COPY));
    keep_file(module, &module->debug.file);
}

static void run_task(void *data)
{
    const struct task *task = data;
    struct module *module = task->module;
    if (task->run) {
        task->run(module);
    } else if (module->kind == MODULE_ELF) {
        find_elf_files(task);
    } else {
        module->perf_map = perf_map_locate(task->tid);
        hold_or_close(module, &module->perf_map.file);
        hold_or_close(module, &module->perf_map.directory);
    }
    *task->state = TASK_DONE;
}

static void discard_task(void *data)
{
    struct task *task = data;
    if (*task->state != TASK_DONE)
        *task->state = TASK_WANTED;
    release_module(task->module);
    free(task);
}

static void start_task(struct task wanted, enum resource resource)
{
    struct task *task = NEW(struct task);
    *task = wanted;
    *task->state = TASK_STARTED;
    task->module->references++;
    if (run_with_deadline(wanted.tid, resource, (struct work){run_task, discard_task, task}))
        discard_task(task);
}

bool module_run_once(struct module *module, _Atomic enum task_state *state,
                     void (*run)(struct module *module))
{
    if (*state == TASK_WANTED)
        start_task((struct task){.module = module, .state = state, .run = run}, RESOURCE_ONCE);
    return *state == TASK_DONE;
}

void module_find_files(struct module *module, pid_t tid, uint64_t header,
                       const struct mapping *code)
{
    if (module->files_task != TASK_WANTED)
        return;
    struct task task = {module, &module->files_task, NULL, tid, header, *code};
    task.code.path = module->path;
    module->files_asked_ns = now_ns();
    start_task(task, module->kind == MODULE_JIT ? RESOURCE_PATHS
                     : module->is_local         ? RESOURCE_ONCE
                                                : RESOURCE_SERVER);
}

void module_await_files(const struct module *module)
{
    while (module->files_task == TASK_STARTED &&
           now_ns() < module->files_asked_ns + FILES_PATIENCE_NS)
        usleep(POLL_US);
}

bool is_unchanged_file(const struct stat *then, const struct stat *now)
{
    return now->st_dev == then->st_dev && now->st_ino == then->st_ino &&
           now->st_size == then->st_size &&
           timespec_to_ns(now->st_mtim) == timespec_to_ns(then->st_mtim);
}

struct target_file reopen_file(struct target_file held, const char *path)
{
    if (held.descriptor < 0)
        return target_file_open(0, AT_FDCWD, path, MAX_FILE_COPY);
    held.descriptor = fcntl(held.descriptor, F_DUPFD_CLOEXEC, 0);
    if (!held.is_copy)
        fstat(held.descriptor, &held.status);
    return held;
}

int module_open(const struct module *module)
{
    if (!module->file.status.st_ino || module->copy.bytes)
        return -1;
    struct target_file file = reopen_file(module->file, module->path);
    if (is_unchanged_file(&module->file.status, &file.status))
        return file.descriptor;
    close_at_scope_end(&file.descriptor);
    return -1;
}
