#include "tracer/backends/inline/code_scan.h"

#include "base/lookup.h"
#include "tracer/os/proc.h"
#include "tracer/os/target_file.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOWEST_ADDRESS (UINT64_C(1) << 20)
#define HEAP_ALLOWANCE (UINT64_C(1) << 30)
#define STACK_ALLOWANCE (UINT64_C(64) << 20)

struct cached_elf {
    char *identity;
    struct object object;
    bool planned;
    struct plan *plan;
    char *fallback_reason;
};

struct elf_cache {
    const struct wanted_calls *wanted;
    Hash_table *files;
    char *vdso;
};

static void free_file(void *entry)
{
    struct cached_elf *file = entry;
    plan_free(file->plan);
    object_free(&file->object);
    free(file->fallback_reason);
    free(file->identity);
    free(file);
}

struct elf_cache *elf_cache_new(const struct wanted_calls *wanted)
{
    elf_version(EV_CURRENT);
    struct elf_cache *elf_cache = NEW(struct elf_cache);
    *elf_cache = (struct elf_cache){.wanted = wanted, .files = lookup_by_name_new(free_file)};
    return elf_cache;
}

void elf_cache_free(struct elf_cache *elf_cache)
{
    hash_free(elf_cache->files);
    free(elf_cache->vdso);
    free(elf_cache);
}

static struct cached_elf *add_file(struct elf_cache *elf_cache, const char *identity, Elf *elf)
{
    struct cached_elf *file = NEW(struct cached_elf);
    *file = (struct cached_elf){.identity = copy_text(identity), .object = object_read(elf)};
    return lookup_add(elf_cache->files, file);
}

/* Reads lattrace's own vDSO, which is the same in every process of one ABI and is never patched. */
static struct cached_elf *find_vdso(struct elf_cache *elf_cache)
{
    struct cached_elf *file = lookup_name(elf_cache->files, "vdso");
    if (file)
        return file;
    struct maps own = maps_read(gettid());
    const struct mapping *vdso = maps_find(&own, getauxval(AT_SYSINFO_EHDR));
    if (vdso) {
        size_t size = vdso->end - vdso->start;
        elf_cache->vdso = memcpy(allocated(malloc(size)), (const void *)vdso->start, size);
        file = add_file(elf_cache, "vdso", elf_memory(elf_cache->vdso, size));
    }
    maps_free(&own);
    return file;
}

static struct cached_elf *find_file(struct elf_cache *elf_cache, pid_t tid,
                                    const struct mapping *mapping)
{
    AUTO_CLOSE int descriptor = mapping_open(tid, mapping);
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status) != 0)
        return NULL;
    AUTO_FREE char *identity = format_text(
        "%jx %jx %jx %jx.%lx", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino,
        (uintmax_t)status.st_size, (uintmax_t)status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    struct cached_elf *file = lookup_name(elf_cache->files, identity);
    if (file)
        return file;
    Elf *elf = elf_begin(descriptor, ELF_C_READ_MMAP, NULL);
    elf_cntl(elf, ELF_C_FDDONE);
    return add_file(elf_cache, identity, elf);
}

static void plan_file(const struct elf_cache *elf_cache, struct cached_elf *file)
{
    if (file->planned)
        return;
    file->planned = true;
    file->plan = plan_make(&file->object, elf_cache->wanted, &file->fallback_reason);
    /* A large library's tables are large. */
    object_forget_functions(&file->object);
}

static void add_cave(struct code_scan *scan, const struct object *object,
                     const struct segment *segment, const struct mapping *mapping, uint64_t bias)
{
    uint64_t code_end = segment->address + segment->size;
    uint64_t page_end = roundup(code_end, (uint64_t)getpagesize());
    struct code_cave cave = {.address = bias + page_end - CAVE_SIZE};
    if (page_end - code_end < CAVE_SIZE || cave.address < mapping->start ||
        cave.address >= mapping->end)
        return;
    size_t size = 0, offset = cave.address - mapping->start + mapping->offset;
    const char *image = elf_rawfile(object->elf, &size);
    if (offset < size)
        memcpy(cave.original, image + offset, MIN(size - offset, CAVE_SIZE));
    ARRAY_PUSH(&scan->caves, cave);
}

bool code_scan_has_object(const struct code_scan *scan, const struct loaded_object *object)
{
    ARRAY_FOREACH (known, &scan->objects)
        if (is_same_object(known, object))
            return true;
    return false;
}

static void add_segments(struct code_scan *scan, const struct cached_elf *file,
                         const struct mapping *mapping, bool planning)
{
    ARRAY_FOREACH (segment, &file->object.segments) {
        if (segment->offset >= mapping->offset + (mapping->end - mapping->start) ||
            segment->offset + segment->size <= mapping->offset)
            continue;
        uint64_t start = mapping->start - mapping->offset + segment->offset;
        uint64_t bias = start - segment->address;
        add_cave(scan, &file->object, segment, mapping, bias);
        struct loaded_object object = {file->plan, bias, start, start + segment->size};
        if (planning && file->plan && !code_scan_has_object(scan, &object))
            ARRAY_PUSH(&scan->objects, object);
    }
}

static void set_fallback_reason(struct code_scan *scan, const struct mapping *mapping,
                                const char *fallback_reason)
{
    const char *slash = strrchr(mapping->path, '/');
    if (fallback_reason && !scan->fallback_reason)
        scan->fallback_reason =
            format_text("%s %s", slash ? slash + 1 : mapping->path, fallback_reason);
}

static void scan_mapping(struct code_scan *scan, struct elf_cache *elf_cache, pid_t tid,
                         const struct mapping *mapping, bool planning)
{
    bool is_vdso = strcmp(mapping->path, "[vdso]") == 0;
    if (is_memfd(mapping, STUBS_NAME) || strcmp(mapping->path, "[vsyscall]") == 0)
        return;
    if (!is_vdso && (!mapping->inode || mapping->shared)) {
        scan->generates_code = true;
        return;
    }
    struct cached_elf *file = is_vdso ? find_vdso(elf_cache) : find_file(elf_cache, tid, mapping);
    if (!file) {
        set_fallback_reason(scan, mapping, "cannot be read");
        return;
    }
    set_fallback_reason(scan, mapping, file->object.fallback_reason);
    if (planning && !scan->fallback_reason)
        plan_file(elf_cache, file);
    set_fallback_reason(scan, mapping, file->fallback_reason);
    add_segments(scan, file, mapping, planning);
}

struct code_scan code_scan_process(struct elf_cache *elf_cache, pid_t tid, bool planning)
{
    struct code_scan scan = {.maps = maps_read(tid)};
    if (proc_abi(tid) != machine_abi) {
        scan.fallback_reason = copy_text("it is 32-bit code");
        return scan;
    }
    ARRAY_FOREACH (mapping, &scan.maps.mappings)
        if (mapping->executable)
            scan_mapping(&scan, elf_cache, tid, mapping, planning);
    return scan;
}

void code_scan_free(struct code_scan *scan)
{
    maps_free(&scan->maps);
    free(scan->objects.items);
    free(scan->caves.items);
    free(scan->fallback_reason);
}

bool is_memfd(const struct mapping *mapping, const char *name)
{
    static const char prefix[] = "/memfd:";
    return strncmp(mapping->path, prefix, strlen(prefix)) == 0 &&
           strncmp(mapping->path + strlen(prefix), name, strlen(name)) == 0;
}

/* The heap grows up from the end of the program's data, and the stack grows down. */
static uint64_t place_in_gap(const struct mapping *below, const struct mapping *above, size_t size)
{
    uint64_t start = below ? below->end : LOWEST_ADDRESS;
    uint64_t gap = above->start > start ? above->start - start : 0;
    if (strcmp(above->path, "[stack]") == 0)
        return gap >= size + STACK_ALLOWANCE ? start : 0;
    if (strcmp(above->path, "[heap]") == 0 ||
        (below && strcmp(below->path, "[heap]") == 0 && gap < HEAP_ALLOWANCE))
        return 0;
    return gap >= size ? above->start - size : 0;
}

uint64_t find_gap_near(const struct maps *maps, const struct loaded_object *object, size_t size)
{
    uint64_t best = 0;
    const struct mapping *below = NULL;
    ARRAY_FOREACH (above, &maps->mappings) {
        uint64_t address = place_in_gap(below, above, size);
        below = above;
        bool in_reach =
            MAX(address + size, object->end) - MIN(address, object->start) < STUBS_REACH;
        /* Prefer the nearest gap below the object, as neither heap nor stack grows there. */
        if (address && in_reach && (!best || address < object->start))
            best = address;
    }
    return best;
}
