#include "tracer/backends/inline/patch_session.h"

#include "tracer/os/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { GET_MDWE = 66 };

#define NO_SPACE_FOR_STUBS "there is no room for stubs near its code"
#define NO_MEMFD "it cannot create shared memory"
#define NO_EXECUTABLE_MEMORY "it may not map executable memory"

static int open_remote_fd(const struct patch_session *session, long descriptor)
{
    char name[32];
    snprintf(name, sizeof name, "fd/%ld", descriptor);
    return proc_open(session->injected->identity.tid, name, O_RDWR);
}

static struct patch_result check_settings(struct patch_session *session)
{
    long denies_execution = INJECT(session->injection, SYS_prctl, GET_MDWE);
    if (denies_execution > 0 || denies_execution == -ENOSYS)
        return FAIL_BECAUSE(denies_execution > 0 ? NO_EXECUTABLE_MEMORY : INTERCEPTS_CALLS);
    int clock = 0;
    uint64_t scratch = injection_scratch(session->injection);
    long error = INJECT(session->injection, SYS_prctl, PR_GET_TSC, scratch);
    if (error || pread(session->memory, &clock, sizeof clock, (off_t)scratch) < 0 ||
        clock != PR_TSC_ENABLE)
        return injection_failure(error, FORBIDS_PROBES);
    return PATCH_OK;
}

static struct patch_result map_ring(struct patch_session *session, long remote_fd)
{
    uint64_t former = session->patch_set->ring_address;
    long address = INJECT(session->injection, SYS_mmap, former, RING_SIZE, PROT_READ | PROT_WRITE,
                          MAP_SHARED | (former ? MAP_FIXED : 0), remote_fd);
    if (address < 0)
        return injection_failure(address, "it has no room for the buffer");
    session->patch_set->ring_address = address;
    return PATCH_OK;
}

struct patch_result install_ring(struct patch_session *session, struct rings *rings,
                                 const struct wanted_calls *wanted, struct ring **ring)
{
    struct patch_result result = begin_injection(session);
    if (!result.outcome && !session->patch_set->ring_address)
        result = check_settings(session);
    if (result.outcome)
        return result;
    long remote_fd = inject_memfd(session->injection, RING_NAME);
    if (remote_fd < 0)
        return injection_failure(remote_fd, NO_MEMFD);

    AUTO_CLOSE int local_fd = open_remote_fd(session, remote_fd);
    *ring = local_fd < 0 ? NULL : ring_open(rings, local_fd, wanted);
    result =
        *ring ? map_ring(session, remote_fd) : FAIL_BECAUSE("lattrace cannot share its memory");
    inject_close(session->injection);
    if (*ring && result.outcome) {
        ring_close(rings, *ring);
        *ring = NULL;
    }
    return result;
}

/* No thread can be in the stubs of a library that has been closed. */
static void drop_unloaded(struct patch_session *session)
{
    struct patch_set *patch_set = session->patch_set;
    for (size_t i = patch_set->objects.count; i-- > 0;) {
        struct patched_object *patched = &patch_set->objects.items[i];
        if (code_scan_has_object(&session->scan, &patched->object) ||
            stubs_may_be_reached(patched->stubs, session->tid) ||
            begin_injection(session).outcome ||
            INJECT(session->injection, SYS_munmap, patched->stubs->address, patched->stubs->size) !=
                0)
            continue;
        stubs_release(patched->stubs);
        *patched = patch_set->objects.items[--patch_set->objects.count];
    }
}

static bool has_stubs(const struct patch_session *session, const struct loaded_object *object)
{
    ARRAY_FOREACH (patched, &session->patch_set->objects)
        if (is_same_object(&patched->object, object))
            return true;
    return false;
}

static struct patch_result map_stubs(struct patch_session *session,
                                     const struct loaded_object *object, uint64_t address,
                                     const uint8_t *image, size_t size)
{
    long remote_fd = inject_memfd(session->injection, STUBS_NAME);
    if (remote_fd < 0)
        return injection_failure(remote_fd, NO_MEMFD);
    AUTO_CLOSE int local_fd = open_remote_fd(session, remote_fd);
    long mapped = -EIO;
    if (local_fd >= 0 && write(local_fd, image, size) == (ssize_t)size &&
        fcntl(local_fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_SEAL) == 0)
        mapped = INJECT(session->injection, SYS_mmap, address, size, PROT_READ | PROT_EXEC,
                        MAP_PRIVATE, remote_fd);
    inject_close(session->injection);
    if (mapped < 0)
        return injection_failure(mapped, NO_EXECUTABLE_MEMORY);

    /* Record the mapping even if it is unusable, so that it gets unmapped. */
    struct stubs *stubs = stubs_parse(mapped, roundup(size, (size_t)getpagesize()), image, size);
    bool usable = (uint64_t)mapped == address && stubs->patch_count > 0;
    ARRAY_PUSH(&session->patch_set->objects,
               (struct patched_object){usable ? *object : (struct loaded_object){0}, stubs});
    return usable ? PATCH_OK : FAIL_BECAUSE(NO_SPACE_FOR_STUBS);
}

static struct patch_result add_stubs(struct patch_session *session,
                                     const struct loaded_object *object)
{
    struct patch_result result = begin_injection(session);
    if (result.outcome)
        return result;
    struct maps maps = maps_read(session->tid);
    size_t size = roundup(plan_stubs_size(object->plan), (size_t)getpagesize());
    struct placement placement = {.bias = object->bias,
                                  .stubs = find_gap_near(&maps, object, size),
                                  .ring = session->patch_set->ring_address};
    maps_free(&maps);
    AUTO_FREE uint8_t *image =
        placement.stubs ? plan_generate(object->plan, placement, &size) : NULL;
    return image ? map_stubs(session, object, placement.stubs, image, size)
                 : FAIL_BECAUSE(NO_SPACE_FOR_STUBS);
}

struct patch_result install_stubs(struct patch_session *session)
{
    drop_unloaded(session);
    ARRAY_FOREACH (object, &session->scan.objects) {
        struct patch_result result =
            has_stubs(session, object) ? PATCH_OK : add_stubs(session, object);
        if (result.outcome)
            return result;
    }
    return PATCH_OK;
}

static bool any_interior(const address_list *addresses, const struct stubs *stubs)
{
    ARRAY_FOREACH (address, addresses)
        if (stubs_interior(stubs, *address))
            return true;
    return false;
}

static void move_threads_in(const struct patch_session *session,
                            const struct patched_object *patched)
{
    uint64_t last_seen = 0; /* many threads wait in one place */
    const struct stub_point *point = NULL;
    ARRAY_FOREACH (held, &session->threads) {
        uint64_t address = held->regs.address;
        if (address < patched->object.start || address >= patched->object.end)
            continue;
        if (address != last_seen)
            point = stubs_interior(patched->stubs, address);
        last_seen = address;
        if (point)
            move_held_thread(held, patched->stubs->address + point->offset);
    }
}

struct patch_result install_patches(struct patch_session *session)
{
    struct patch_result result = end_injection(session);
    ARRAY_FOREACH (patched, &session->patch_set->objects) {
        if (result.outcome ||
            patch_set_covers(session->patch_set, session->tid, &patched->object) ||
            !code_scan_has_object(&session->scan, &patched->object))
            continue;
        const address_list *returns = fixed_addresses(session);
        if (!returns || any_interior(returns, patched->stubs)) {
            result = RETRY_BECAUSE(returns ? "a signal handler or a sleeping thread will return "
                                             "into code that must be patched"
                                           : NOT_READABLE);
            continue;
        }
        move_threads_in(session, patched);
        if (!stubs_apply(patched->stubs, session->memory))
            result = FAIL_BECAUSE("its code differs from its files, or cannot be written");
    }
    return result;
}
