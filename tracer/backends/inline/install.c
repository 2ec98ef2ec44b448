#include "tracer/backends/inline/worksite.h"

#include "tracer/os/memory.h"
#include "tracer/os/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { GET_MDWE = 66 };

#define NO_MEMFD "it cannot create shared memory"
#define NO_EXECUTABLE_MEMORY "it may not map executable memory"

static int open_their_descriptor(const struct worksite *site, long descriptor)
{
    char name[32];
    snprintf(name, sizeof name, "fd/%ld", descriptor);
    return proc_open(site->injected->identity.tid, name, O_RDWR);
}

static struct verdict check_settings(struct worksite *site)
{
    if (INJECT(site->injection, SYS_prctl, GET_MDWE) > 0)
        return never(NO_EXECUTABLE_MEMORY);
    int clock = PR_TSC_ENABLE;
    uint64_t scratch = injection_scratch(site->injection);
    if (INJECT(site->injection, SYS_prctl, PR_GET_TSC, scratch) == 0)
        read_memory(site->tid, scratch, &clock, sizeof clock);
    return clock == PR_TSC_ENABLE ? done() : never(FORBIDS_PROBES);
}

static struct verdict map_ring(struct worksite *site, long theirs)
{
    uint64_t former = site->patching->ring_address;
    long address = INJECT(site->injection, SYS_mmap, former, RING_SIZE, PROT_READ | PROT_WRITE,
                          MAP_SHARED | (former ? MAP_FIXED : 0), theirs);
    if (address < 0)
        return failure(address, "it has no room for the buffer");
    site->patching->ring_address = address;
    return done();
}

struct verdict install_ring(struct worksite *site, struct rings *rings,
                            const struct wanted_calls *wanted, struct ring **ring)
{
    struct verdict verdict = begin_injection(site);
    if (!verdict.outcome && !site->patching->ring_address)
        verdict = check_settings(site);
    if (verdict.outcome)
        return verdict;
    long theirs = inject_memfd(site->injection, RING_NAME);
    if (theirs < 0)
        return failure(theirs, NO_MEMFD);

    AUTO_CLOSE int ours = open_their_descriptor(site, theirs);
    *ring = ours < 0 ? NULL : ring_open(rings, ours, wanted);
    verdict = *ring ? map_ring(site, theirs) : never("lattrace cannot share its memory");
    inject_close(site->injection);
    if (*ring && verdict.outcome) {
        ring_close(rings, *ring);
        *ring = NULL;
    }
    return verdict;
}

static bool is_surveyed(const struct worksite *site, const struct loaded_object *object)
{
    ARRAY_FOREACH (loaded, &site->survey.objects)
        if (loaded->plan == object->plan && loaded->bias == object->bias)
            return true;
    return false;
}

/* No thread can be in the stubs of a library that has been closed. */
static void drop_unloaded(struct worksite *site)
{
    struct patching *patching = site->patching;
    for (size_t i = patching->objects.count; i-- > 0;) {
        struct patched_object *patched = &patching->objects.items[i];
        if (is_surveyed(site, &patched->object) || begin_injection(site).outcome ||
            INJECT(site->injection, SYS_munmap, patched->stubs->address, patched->stubs->size) != 0)
            continue;
        stubs_release(patched->stubs);
        *patched = patching->objects.items[--patching->objects.count];
    }
}

static bool has_stubs(const struct worksite *site, const struct loaded_object *object)
{
    ARRAY_FOREACH (patched, &site->patching->objects)
        if (patched->object.plan == object->plan && patched->object.bias == object->bias)
            return true;
    return false;
}

static struct verdict map_stubs(struct worksite *site, const struct loaded_object *object,
                                uint64_t address, const uint8_t *image, size_t size)
{
    long theirs = inject_memfd(site->injection, STUBS_NAME);
    if (theirs < 0)
        return failure(theirs, NO_MEMFD);
    AUTO_CLOSE int ours = open_their_descriptor(site, theirs);
    long mapped = -EIO;
    if (ours >= 0 && write(ours, image, size) == (ssize_t)size &&
        fcntl(ours, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_SEAL) == 0)
        mapped = INJECT(site->injection, SYS_mmap, address, size, PROT_READ | PROT_EXEC,
                        MAP_PRIVATE, theirs);
    inject_close(site->injection);
    if (mapped < 0)
        return failure(mapped, NO_EXECUTABLE_MEMORY);

    /* Listed whatever comes of it, so that it is unmapped again. */
    struct stubs *stubs = stubs_read(site->tid, mapped, roundup(size, (size_t)getpagesize()));
    bool usable = (uint64_t)mapped == address && stubs->patch_count > 0;
    ARRAY_PUSH(&site->patching->objects,
               (struct patched_object){usable ? *object : (struct loaded_object){0}, stubs});
    return usable ? done() : never("there is no room for stubs near its code");
}

static struct verdict add_stubs(struct worksite *site, const struct loaded_object *object)
{
    struct verdict verdict = begin_injection(site);
    if (verdict.outcome)
        return verdict;
    struct maps maps = maps_read(site->tid);
    size_t size = roundup(plan_stubs_size(object->plan), (size_t)getpagesize());
    struct placement placement = {.bias = object->bias,
                                  .stubs = find_room_near(&maps, object, size),
                                  .ring = site->patching->ring_address};
    maps_free(&maps);
    AUTO_FREE uint8_t *image =
        placement.stubs ? plan_generate(object->plan, placement, &size) : NULL;
    return image ? map_stubs(site, object, placement.stubs, image, size)
                 : never("there is no room for stubs near its code");
}

struct verdict install_stubs(struct worksite *site)
{
    drop_unloaded(site);
    ARRAY_FOREACH (object, &site->survey.objects) {
        struct verdict verdict = has_stubs(site, object) ? done() : add_stubs(site, object);
        if (verdict.outcome)
            return verdict;
    }
    return done();
}

static bool any_interior(const address_list *addresses, const struct stubs *stubs)
{
    ARRAY_FOREACH (address, addresses)
        if (stubs_interior(stubs, *address))
            return true;
    return false;
}

static void move_threads_in(const struct worksite *site, const struct patched_object *patched)
{
    struct thread *thread;
    struct whereabouts where;
    uint64_t last_seen = 0; /* many threads wait in one place */
    const struct point *point = NULL;
    LIST_FOREACH (thread, &site->process->threads, siblings) {
        if (!locate_thread(thread->identity.tid, &where) || where.address < patched->object.start ||
            where.address >= patched->object.end)
            continue;
        if (where.address != last_seen)
            point = stubs_interior(patched->stubs, where.address);
        last_seen = where.address;
        if (point)
            move_thread(thread->identity.tid, patched->stubs->address + point->offset);
    }
}

struct verdict install_patches(struct worksite *site)
{
    struct verdict verdict = end_injection(site);
    address_list returns = {0};
    bool searched = false;
    ARRAY_FOREACH (patched, &site->patching->objects) {
        if (verdict.outcome || patching_covers(site->patching, site->tid, &patched->object) ||
            !is_surveyed(site, &patched->object))
            continue;
        if (!searched)
            returns = signal_returns(site);
        searched = true;
        if (any_interior(&returns, patched->stubs)) {
            verdict = not_now("a signal handler will return into code that must be patched");
            continue;
        }
        move_threads_in(site, patched);
        if (!stubs_apply(patched->stubs, site->memory))
            verdict = never("its code differs from its files, or cannot be written");
    }
    free(returns.items);
    return verdict;
}
