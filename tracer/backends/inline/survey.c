#include "tracer/backends/inline/survey.h"

#include "base/lookup.h"
#include "tracer/os/proc.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOWEST_ADDRESS (UINT64_C(1) << 20)
#define ROOM_TO_GROW (UINT64_C(1) << 30)
#define STACK_ALLOWANCE (UINT64_C(64) << 20)

struct file {
    char *identity;
    struct object object;
    bool planned;
    struct plan *plan;
    char *obstacle;
};

struct catalog {
    const struct wanted_calls *wanted;
    Hash_table *files;
    char *vdso;
};

static void free_file(void *entry)
{
    struct file *file = entry;
    plan_free(file->plan);
    object_free(&file->object);
    free(file->obstacle);
    free(file->identity);
    free(file);
}

struct catalog *catalog_new(const struct wanted_calls *wanted)
{
    elf_version(EV_CURRENT);
    struct catalog *catalog = NEW(struct catalog);
    *catalog = (struct catalog){.wanted = wanted, .files = lookup_by_name_new(free_file)};
    return catalog;
}

void catalog_free(struct catalog *catalog)
{
    hash_free(catalog->files);
    free(catalog->vdso);
    free(catalog);
}

static struct file *add_file(struct catalog *catalog, const char *identity, Elf *elf)
{
    struct file *file = NEW(struct file);
    *file = (struct file){.identity = copy_text(identity), .object = object_read(elf)};
    return lookup_add(catalog->files, file);
}

/* Every process of one ABI has the same, and lattrace's own has never been patched. */
static struct file *find_vdso(struct catalog *catalog)
{
    struct file *file = lookup_name(catalog->files, "vdso");
    if (file)
        return file;
    struct maps own = maps_read(gettid());
    const struct mapping *vdso = maps_find(&own, getauxval(AT_SYSINFO_EHDR));
    if (vdso) {
        size_t size = vdso->end - vdso->start;
        catalog->vdso = memcpy(allocated(malloc(size)), (const void *)vdso->start, size);
        file = add_file(catalog, "vdso", elf_memory(catalog->vdso, size));
    }
    maps_free(&own);
    return file;
}

static struct file *find_file(struct catalog *catalog, pid_t tid, const struct mapping *mapping)
{
    AUTO_CLOSE int descriptor = mapping_open(tid, mapping);
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status) != 0)
        return NULL;
    AUTO_FREE char *identity = format_text(
        "%jx %jx %jx %jx.%lx", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino,
        (uintmax_t)status.st_size, (uintmax_t)status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    struct file *file = lookup_name(catalog->files, identity);
    if (file)
        return file;
    Elf *elf = elf_begin(descriptor, ELF_C_READ_MMAP, NULL);
    elf_cntl(elf, ELF_C_FDDONE);
    return add_file(catalog, identity, elf);
}

static void plan_file(const struct catalog *catalog, struct file *file)
{
    if (file->planned)
        return;
    file->planned = true;
    file->plan = plan_make(&file->object, catalog->wanted, &file->obstacle);
    /* A large library's tables are large. */
    object_forget_functions(&file->object);
}

static void add_cave(struct survey *survey, const struct object *object,
                     const struct segment *segment, const struct mapping *mapping, uint64_t bias)
{
    uint64_t code_end = segment->address + segment->size;
    uint64_t page_end = roundup(code_end, (uint64_t)getpagesize());
    struct cave cave = {.address = bias + page_end - CAVE_SIZE};
    if (page_end - code_end < CAVE_SIZE || cave.address < mapping->start ||
        cave.address >= mapping->end)
        return;
    size_t size = 0, offset = cave.address - mapping->start + mapping->offset;
    const char *image = elf_rawfile(object->elf, &size);
    if (offset < size)
        memcpy(cave.original, image + offset, MIN(size - offset, CAVE_SIZE));
    ARRAY_PUSH(&survey->caves, cave);
}

static void add_object(struct survey *survey, struct loaded_object object)
{
    ARRAY_FOREACH (known, &survey->objects)
        if (known->plan == object.plan && known->bias == object.bias)
            return;
    ARRAY_PUSH(&survey->objects, object);
}

static void add_segments(struct survey *survey, const struct file *file,
                         const struct mapping *mapping, bool planning)
{
    ARRAY_FOREACH (segment, &file->object.segments) {
        if (segment->offset >= mapping->offset + (mapping->end - mapping->start) ||
            segment->offset + segment->size <= mapping->offset)
            continue;
        uint64_t start = mapping->start - mapping->offset + segment->offset;
        uint64_t bias = start - segment->address;
        add_cave(survey, &file->object, segment, mapping, bias);
        if (planning && file->plan)
            add_object(survey,
                       (struct loaded_object){file->plan, bias, start, start + segment->size});
    }
}

static void note_obstacle(struct survey *survey, const struct mapping *mapping,
                          const char *obstacle)
{
    const char *slash = strrchr(mapping->path, '/');
    if (obstacle && !survey->obstacle)
        survey->obstacle = format_text("%s %s", slash ? slash + 1 : mapping->path, obstacle);
}

static void survey_mapping(struct survey *survey, struct catalog *catalog, pid_t tid,
                           const struct mapping *mapping, bool planning)
{
    bool is_vdso = strcmp(mapping->path, "[vdso]") == 0;
    if (is_memfd(mapping, STUBS_NAME) || strcmp(mapping->path, "[vsyscall]") == 0)
        return;
    if (!is_vdso && (!mapping->inode || mapping->shared)) {
        survey->generates_code = true;
        return;
    }
    struct file *file = is_vdso ? find_vdso(catalog) : find_file(catalog, tid, mapping);
    if (!file) {
        note_obstacle(survey, mapping, "cannot be read");
        return;
    }
    note_obstacle(survey, mapping, file->object.obstacle);
    if (planning && !survey->obstacle)
        plan_file(catalog, file);
    note_obstacle(survey, mapping, file->obstacle);
    add_segments(survey, file, mapping, planning);
}

struct survey survey_process(struct catalog *catalog, pid_t tid, bool planning)
{
    struct survey survey = {.maps = maps_read(tid)};
    if (proc_abi(tid) != machine_abi) {
        survey.obstacle = copy_text("it is 32-bit code");
        return survey;
    }
    ARRAY_FOREACH (mapping, &survey.maps.mappings)
        if (mapping->executable)
            survey_mapping(&survey, catalog, tid, mapping, planning);
    return survey;
}

void survey_free(struct survey *survey)
{
    maps_free(&survey->maps);
    free(survey->objects.items);
    free(survey->caves.items);
    free(survey->obstacle);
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
        (below && strcmp(below->path, "[heap]") == 0 && gap < ROOM_TO_GROW))
        return 0;
    return gap >= size ? above->start - size : 0;
}

uint64_t find_room_near(const struct maps *maps, const struct loaded_object *object, size_t size)
{
    uint64_t best = 0;
    const struct mapping *below = NULL;
    ARRAY_FOREACH (above, &maps->mappings) {
        uint64_t address = place_in_gap(below, above, size);
        below = above;
        bool in_reach =
            MAX(address + size, object->end) - MIN(address, object->start) < STUBS_REACH;
        /* The nearest below is best, as nothing is in the habit of growing there. */
        if (address && in_reach && (!best || address < object->start))
            best = address;
    }
    return best;
}
