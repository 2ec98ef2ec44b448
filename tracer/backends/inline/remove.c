#include "tracer/backends/inline/patch_session.h"

#include <sys/syscall.h>

#define IN_USE "a thread or a signal handler is still in the stubs"

/* As fixed_addresses, but spares the search of the stacks if no handler has interrupted a stub. */
static const address_list *addresses_in_use(struct patch_session *session)
{
    return session->patch_set->handler_may_be_in_stubs ? fixed_addresses(session)
                                                       : &session->fixed_addresses;
}

static bool handler_returns_to_trampoline(struct patch_session *session)
{
    const address_list *returns = addresses_in_use(session);
    if (!returns)
        return true;
    bool found = false;
    ARRAY_FOREACH (address, returns)
        found |= trampoline_origin(session->patch_set, session->tid, *address) != 0;
    return found;
}

/* Threads are moved off trampolines before the code is restored, which overwrites those. They are
 * moved out of stubs afterwards, because some must land on restored instructions. */
struct patch_result remove_patches(struct patch_session *session)
{
    const struct patch_set *patch_set = session->patch_set;
    struct thread_regs regs;
    end_injection(session);
    if ((session->left_its_stop && !read_thread_regs(session->injected->identity.tid, &regs)) ||
        handler_returns_to_trampoline(session))
        return RETRY_BECAUSE(IN_USE);
    ARRAY_FOREACH (held, &session->threads) {
        uint64_t origin = held->regs.restarts
                              ? 0
                              : trampoline_origin(patch_set, session->tid, held->regs.address);
        if (origin)
            move_held_thread(held, origin);
    }
    ARRAY_FOREACH (patched, &patch_set->objects)
        if (!stubs_revert(patched->stubs, session->tid, session->memory))
            return RETRY_BECAUSE("its code cannot be restored");
    ARRAY_FOREACH (held, &session->threads) {
        pid_t tid = held->thread->identity.tid;
        const struct patched_object *inside = patch_set_find_stubs(patch_set, held->regs.address);
        if (inside && !held->parked && move_out_of_stubs(tid, inside->stubs, false).moved)
            read_thread_regs(tid, &held->regs);
    }
    session->code_is_restored = true;
    return PATCH_OK;
}

static bool stubs_are_in_use(struct patch_session *session)
{
    const address_list *addresses = addresses_in_use(session);
    if (!addresses)
        return true;
    bool found = false;
    ARRAY_FOREACH (address, addresses)
        found |= patch_set_find_stubs(session->patch_set, *address) != NULL;
    ARRAY_FOREACH (held, &session->threads)
        found |= patch_set_find_stubs(session->patch_set, held->regs.address) != NULL;
    return found;
}

/* Checks the name first: the process may have unmapped it and reused the address. */
static long unmap(struct patch_session *session, uint64_t address, size_t size, const char *name)
{
    const struct mapping *mapping = maps_find(&session->scan.maps, address);
    if (!mapping || !is_memfd(mapping, name))
        return 0;
    return INJECT(session->injection, SYS_munmap, address, MIN(size, mapping->end - address));
}

struct patch_result remove_mappings(struct patch_session *session)
{
    struct patch_set *patch_set = session->patch_set;
    if (stubs_are_in_use(session))
        return RETRY_BECAUSE(IN_USE);
    struct patch_result result = begin_injection(session);
    if (result.outcome)
        return result;

    maps_free(&session->scan.maps);
    session->scan.maps = maps_read(session->tid);
    if (session->scan.maps.mappings.count == 0)
        return RETRY_BECAUSE(NOT_READABLE);
    long error = 0;
    while (patch_set->objects.count > 0 && error == 0) {
        struct stubs *stubs = patch_set->objects.items[patch_set->objects.count - 1].stubs;
        error = unmap(session, stubs->address, stubs->size, STUBS_NAME);
        if (error == 0) {
            stubs_release(stubs);
            patch_set->objects.count--;
        }
    }
    if (error == 0)
        error = unmap(session, patch_set->ring_address, RING_SIZE, RING_NAME);
    if (error != 0)
        return injection_failure(error, "its memory cannot be unmapped");
    patch_set_clear(patch_set);
    return PATCH_OK;
}
