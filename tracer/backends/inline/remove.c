#include "tracer/backends/inline/patch_session.h"

#include <sys/syscall.h>

#define IN_USE "a thread or a signal handler is still in the stubs"

static bool handler_returns_to_trampoline(const struct patch_session *session)
{
    address_list returns = session->patch_set->handler_may_be_in_stubs
                               ? resume_addresses(session, OF_SIGNAL_FRAMES)
                               : (address_list){0};
    bool found = false;
    ARRAY_FOREACH (address, &returns)
        found |= trampoline_origin(session->patch_set, session->tid, *address) != 0;
    free(returns.items);
    return found;
}

/* Threads are moved off trampolines before the code is restored, which overwrites those. They are
 * moved out of stubs afterwards, because some must land on restored instructions. */
struct patch_result remove_patches(struct patch_session *session)
{
    const struct patch_set *patch_set = session->patch_set;
    struct thread *thread;
    struct thread_regs regs;
    end_injection(session);
    if ((session->left_its_stop && !read_thread_regs(session->injected->identity.tid, &regs)) ||
        handler_returns_to_trampoline(session))
        return RETRY_BECAUSE(IN_USE);
    LIST_FOREACH (thread, &session->process->threads, siblings) {
        pid_t tid = thread->identity.tid;
        uint64_t origin = read_thread_regs(tid, &regs) && !regs.restarts
                              ? trampoline_origin(patch_set, tid, regs.address)
                              : 0;
        if (origin)
            move_thread(tid, origin);
    }
    ARRAY_FOREACH (patched, &patch_set->objects)
        if (!stubs_revert(patched->stubs, session->memory))
            return FAIL_BECAUSE("its memory cannot be written");
    LIST_FOREACH (thread, &session->process->threads, siblings) {
        pid_t tid = thread->identity.tid;
        const struct patched_object *inside =
            read_thread_regs(tid, &regs) ? patch_set_find_stubs(patch_set, regs.address) : NULL;
        if (inside)
            move_out_of_stubs(tid, inside->stubs, false);
    }
    session->code_is_restored = true;
    return PATCH_OK;
}

static bool stubs_are_in_use(const struct patch_session *session)
{
    const struct patch_set *patch_set = session->patch_set;
    address_list addresses = resume_addresses(
        session, OF_THREADS | (patch_set->handler_may_be_in_stubs ? OF_SIGNAL_FRAMES : 0));
    bool found = false;
    ARRAY_FOREACH (address, &addresses)
        found |= patch_set_find_stubs(patch_set, *address) != NULL;
    free(addresses.items);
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
