#include "tracer/backends/inline/worksite.h"

#include <sys/syscall.h>

#define IN_USE "a thread or a signal handler is still in the stubs"

static bool handler_returns_to_hop(const struct worksite *site)
{
    address_list returns =
        site->patching->may_have_strays ? signal_returns(site) : (address_list){0};
    bool found = false;
    ARRAY_FOREACH (address, &returns)
        found |= patching_hop_origin(site->patching, site->tid, *address) != 0;
    free(returns.items);
    return found;
}

/* Hops are left before the code is restored, and stubs after: some lead to restored instructions.
 */
struct verdict remove_patches(struct worksite *site)
{
    const struct patching *patching = site->patching;
    struct thread *thread;
    struct whereabouts where;
    end_injection(site);
    if ((site->disturbed && !locate_thread(site->injected->identity.tid, &where)) ||
        handler_returns_to_hop(site))
        return not_now(IN_USE);
    LIST_FOREACH (thread, &site->process->threads, siblings) {
        pid_t tid = thread->identity.tid;
        uint64_t origin = locate_thread(tid, &where) && !where.restarts
                              ? patching_hop_origin(patching, tid, where.address)
                              : 0;
        if (origin)
            move_thread(tid, origin);
    }
    ARRAY_FOREACH (patched, &patching->objects)
        if (!stubs_revert(patched->stubs, site->memory))
            return never("its memory cannot be written");
    LIST_FOREACH (thread, &site->process->threads, siblings) {
        pid_t tid = thread->identity.tid;
        const struct patched_object *inside =
            locate_thread(tid, &where) ? patching_find_stubs(patching, where.address) : NULL;
        if (inside)
            evacuate_thread(tid, inside->stubs, false);
    }
    site->code_is_restored = true;
    return done();
}

static bool any_in_stubs(const struct patching *patching, address_list addresses)
{
    bool found = false;
    ARRAY_FOREACH (address, &addresses)
        found |= patching_find_stubs(patching, *address) != NULL;
    free(addresses.items);
    return found;
}

/* Only what is still lattrace's: the process is free to unmap it, and to use the place again. */
static long unmap(struct worksite *site, uint64_t address, size_t size, const char *name)
{
    const struct mapping *mapping = maps_find(&site->survey.maps, address);
    if (!mapping || !is_memfd(mapping, name))
        return 0;
    return INJECT(site->injection, SYS_munmap, address, MIN(size, mapping->end - address));
}

struct verdict remove_mappings(struct worksite *site)
{
    struct patching *patching = site->patching;
    if (any_in_stubs(patching, thread_addresses(site)) ||
        (patching->may_have_strays && any_in_stubs(patching, signal_returns(site))))
        return not_now(IN_USE);
    struct verdict verdict = begin_injection(site);
    if (verdict.outcome)
        return verdict;

    maps_free(&site->survey.maps);
    site->survey.maps = maps_read(site->tid);
    long result = 0;
    while (patching->objects.count > 0 && result == 0) {
        struct stubs *stubs = patching->objects.items[patching->objects.count - 1].stubs;
        result = unmap(site, stubs->address, stubs->size, STUBS_NAME);
        if (result == 0) {
            stubs_release(stubs);
            patching->objects.count--;
        }
    }
    if (result == 0)
        result = unmap(site, patching->ring_address, RING_SIZE, RING_NAME);
    if (result != 0)
        return failure(result, "its memory cannot be unmapped");
    patching_forget(patching);
    return done();
}
