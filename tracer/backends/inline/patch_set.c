#include "tracer/backends/inline/patch_set.h"

struct patch_set patch_set_find(pid_t tid)
{
    struct patch_set patch_set = {.handler_may_be_in_stubs = true};
    struct maps maps = maps_read(tid);
    ARRAY_FOREACH (mapping, &maps.mappings) {
        size_t size = mapping->end - mapping->start;
        if (is_memfd(mapping, RING_NAME) && size == RING_SIZE)
            patch_set.ring_address = mapping->start;
        if (!is_memfd(mapping, STUBS_NAME))
            continue;
        struct patched_object patched = {.stubs = stubs_read(tid, mapping->start, size)};
        if (!patched.stubs) {
            patch_set_clear(&patch_set);
            break;
        }
        ARRAY_PUSH(&patch_set.objects, patched);
    }
    maps_free(&maps);
    return patch_set;
}

struct patch_set patch_set_copy(const struct patch_set *patch_set)
{
    struct patch_set copy = {.ring_address = patch_set->ring_address,
                             .handler_may_be_in_stubs = patch_set->handler_may_be_in_stubs};
    ARRAY_FOREACH (patched, &patch_set->objects) {
        patched->stubs->users++;
        ARRAY_PUSH(&copy.objects, *patched);
    }
    return copy;
}

void patch_set_clear(struct patch_set *patch_set)
{
    ARRAY_FOREACH (patched, &patch_set->objects)
        stubs_release(patched->stubs);
    free(patch_set->objects.items);
    *patch_set = (struct patch_set){0};
}

bool patch_set_is_empty(const struct patch_set *patch_set)
{
    return patch_set->objects.count == 0 && !patch_set->ring_address;
}

bool patch_set_covers(const struct patch_set *patch_set, pid_t tid,
                      const struct loaded_object *object)
{
    /* A library that was closed and opened again at the same address has lost its patches. */
    ARRAY_FOREACH (patched, &patch_set->objects)
        if (is_same_object(&patched->object, object) &&
            patch_is_applied(&patched->stubs->patches[0], tid))
            return true;
    return false;
}

bool patch_set_overlaps(const struct patch_set *patch_set, uint64_t address, uint64_t size)
{
    ARRAY_FOREACH (patched, &patch_set->objects)
        if (address < patched->object.end && MAX(address, patched->object.start) - address < size)
            return true;
    return false;
}

const struct patched_object *patch_set_find_stubs(const struct patch_set *patch_set,
                                                  uint64_t address)
{
    ARRAY_FOREACH (patched, &patch_set->objects)
        if (address - patched->stubs->address < patched->stubs->size)
            return patched;
    return NULL;
}

uint64_t trampoline_origin(const struct patch_set *patch_set, pid_t tid, uint64_t address)
{
    ARRAY_FOREACH (patched, &patch_set->objects) {
        const struct patch *trampoline = stubs_trampoline(patched->stubs, address);
        if (trampoline && patch_is_applied(trampoline, tid))
            return trampoline->trampoline_from;
    }
    return 0;
}

struct call_position patch_set_position(const struct patch_set *patch_set, uint64_t address)
{
    ARRAY_FOREACH (patched, &patch_set->objects) {
        const struct loaded_object *object = &patched->object;
        if (object->plan && object->start <= address && address < object->end)
            return plan_position(object->plan, address - object->bias);
    }
    return (struct call_position){.phase = PHASE_ELSEWHERE};
}
