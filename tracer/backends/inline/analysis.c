#include "tracer/backends/inline/analysis.h"

#include "base/lookup.h"
#include "tracer/os/target_file.h"
#include "tracer/os/worker.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

struct elf_cache {
    atomic_uint users;
    bool makes_plans;
    struct wanted_calls wanted;
    pthread_mutex_t lock; /* of FILES */
    Hash_table *files;
};

struct analysis {
    struct job *job;
    struct elf_cache *elf_cache;
    pid_t tid;
    mapped_files known, found;
};

static const struct code_file unreadable_file = {.fallback_reason = (char *)"cannot be read"};
/* Patching it would wait for a server whenever a page is missing. */
static const struct code_file remote_file = {.fallback_reason =
                                                 (char *)"is not on a local file system"};

static void free_file(void *entry)
{
    struct code_file *file = entry;
    plan_free(file->plan);
    free(file->segments.items);
    free(file->fallback_reason);
    free(file->identity);
    free(file);
}

struct elf_cache *elf_cache_new(const struct wanted_calls *wanted)
{
    elf_version(EV_CURRENT);
    struct elf_cache *elf_cache = NEW(struct elf_cache);
    *elf_cache = (struct elf_cache){.users = 1,
                                    .makes_plans = wanted,
                                    .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .files = lookup_by_name_new(free_file)};
    if (wanted)
        elf_cache->wanted = *wanted;
    return elf_cache;
}

void elf_cache_release(struct elf_cache *elf_cache)
{
    if (--elf_cache->users > 0)
        return;
    hash_free(elf_cache->files);
    free(elf_cache);
}

static const struct code_file *find_cached(struct elf_cache *elf_cache, const char *identity)
{
    pthread_mutex_lock(&elf_cache->lock);
    const struct code_file *file = lookup_name(elf_cache->files, identity);
    pthread_mutex_unlock(&elf_cache->lock);
    return file;
}

static const struct code_file *analyse_elf(struct elf_cache *elf_cache, const char *identity,
                                           Elf *elf)
{
    struct object object = object_read(elf);
    struct code_file *file = NEW(struct code_file);
    file->identity = copy_text(identity);
    file->fallback_reason = copy_text(object.fallback_reason);
    if (elf_cache->makes_plans && !file->fallback_reason)
        file->plan = plan_make(&object, &elf_cache->wanted, &file->fallback_reason);
    file->segments = object.segments;
    object.segments = (segment_list){0};
    object_free(&object);

    pthread_mutex_lock(&elf_cache->lock);
    const struct code_file *first = lookup_add(elf_cache->files, file);
    pthread_mutex_unlock(&elf_cache->lock);
    if (first != file)
        free_file(file);
    return first;
}

/* Reads lattrace's own vDSO, which is the same in every process of one ABI and is never patched. */
static const struct code_file *analyse_vdso(struct elf_cache *elf_cache)
{
    const struct code_file *file = find_cached(elf_cache, "vdso");
    if (file)
        return file;
    struct maps own = maps_read(gettid());
    const struct mapping *vdso = maps_find(&own, getauxval(AT_SYSINFO_EHDR));
    if (vdso) {
        size_t size = vdso->end - vdso->start;
        AUTO_FREE char *copy = memcpy(allocated(malloc(size)), (const void *)vdso->start, size);
        file = analyse_elf(elf_cache, "vdso", elf_memory(copy, size));
    }
    maps_free(&own);
    return file ? file : &unreadable_file;
}

static const struct code_file *analyse_file(struct elf_cache *elf_cache, pid_t tid,
                                            const struct mapping *mapping)
{
    /* A disk is worth waiting for, but a server may never answer. */
    bool is_local = mapping_is_local(tid, mapping);
    set_patience(is_local ? PATIENCE_ENDLESS : PATIENCE_LONG);
    struct target_file opened = target_file_of(tid, mapping, 0);
    set_patience(PATIENCE_ENDLESS);
    AUTO_CLOSE int descriptor = opened.descriptor;
    if (descriptor < 0)
        return is_local ? &unreadable_file : &remote_file;
    const struct stat *status = &opened.status;
    AUTO_FREE char *identity = format_text(
        "%jx %jx %jx %jx.%lx", (uintmax_t)status->st_dev, (uintmax_t)status->st_ino,
        (uintmax_t)status->st_size, (uintmax_t)status->st_mtim.tv_sec, status->st_mtim.tv_nsec);
    return find_cached(elf_cache, identity)
               ?: analyse_elf(elf_cache, identity, elf_begin(descriptor, ELF_C_READ_MMAP, NULL));
}

bool needs_analysis(const struct mapping *mapping)
{
    return mapping->executable && !mapping->shared && !is_memfd(mapping, STUBS_NAME) &&
           (mapping->inode || strcmp(mapping->path, "[vdso]") == 0);
}

const struct code_file *mapped_files_find(const mapped_files *files, const struct mapping *mapping)
{
    ARRAY_FOREACH (known, files)
        if (known->mapping.device == mapping->device && known->mapping.inode == mapping->inode &&
            known->mapping.start - known->mapping.offset == mapping->start - mapping->offset)
            return known->file;
    return NULL;
}

void mapped_files_forget(mapped_files *files, uint64_t address)
{
    for (size_t i = files->count; i-- > 0;)
        if (files->items[i].mapping.start <= address && address < files->items[i].mapping.end)
            files->items[i] = files->items[--files->count];
}

mapped_files mapped_files_copy(const mapped_files *files)
{
    mapped_files copy = {0};
    ARRAY_FOREACH (known, files)
        ARRAY_PUSH(&copy, *known);
    return copy;
}

static void run_analysis(void *data)
{
    struct analysis *analysis = data;
    struct maps maps = maps_read(analysis->tid);
    ARRAY_FOREACH (mapping, &maps.mappings) {
        if (!needs_analysis(mapping))
            continue;
        struct mapped_file mapped = {*mapping, mapped_files_find(&analysis->known, mapping)};
        if (!mapped.file)
            mapped.file = mapping->inode ? analyse_file(analysis->elf_cache, analysis->tid, mapping)
                                         : analyse_vdso(analysis->elf_cache);
        mapped.mapping.path = NULL;
        ARRAY_PUSH(&analysis->found, mapped);
    }
    maps_free(&maps);
}

static void free_analysis(void *data)
{
    struct analysis *analysis = data;
    elf_cache_release(analysis->elf_cache);
    free(analysis->known.items);
    free(analysis->found.items);
    free(analysis);
}

struct analysis *analysis_start(struct elf_cache *elf_cache, pid_t tid, const mapped_files *known)
{
    struct analysis *analysis = NEW(struct analysis);
    *analysis =
        (struct analysis){.elf_cache = elf_cache, .tid = tid, .known = mapped_files_copy(known)};
    elf_cache->users++;
    struct job *job = job_start((struct work){run_analysis, free_analysis, analysis});
    if (!job)
        return NULL;
    analysis->job = job;
    return analysis;
}

bool analysis_finish(struct analysis *analysis, int timeout_ms, mapped_files *files)
{
    if (!job_finish(analysis->job, timeout_ms))
        return false;
    free(files->items);
    *files = analysis->found;
    analysis->found = (mapped_files){0};
    free_analysis(analysis);
    return true;
}

void analysis_abandon(struct analysis *analysis)
{
    job_abandon(analysis->job);
}
