#include "tracer/backends/inline/patching.h"

struct patching patching_find(pid_t tid, const struct maps *maps)
{
    struct patching patching = {.may_have_strays = true};
    ARRAY_FOREACH (mapping, &maps->mappings) {
        if (is_memfd(mapping, RING_NAME) && mapping->end - mapping->start == RING_SIZE)
            patching.ring_address = mapping->start;
        else if (is_memfd(mapping, STUBS_NAME))
            ARRAY_PUSH(&patching.objects,
                       (struct patched_object){.stubs = stubs_read(tid, mapping->start,
                                                                   mapping->end - mapping->start)});
    }
    return patching;
}

struct patching patching_copy(const struct patching *patching)
{
    struct patching copy = {.ring_address = patching->ring_address,
                            .may_have_strays = patching->may_have_strays};
    ARRAY_FOREACH (patched, &patching->objects) {
        patched->stubs->users++;
        ARRAY_PUSH(&copy.objects, *patched);
    }
    return copy;
}

void patching_forget(struct patching *patching)
{
    ARRAY_FOREACH (patched, &patching->objects)
        stubs_release(patched->stubs);
    free(patching->objects.items);
    *patching = (struct patching){0};
}

bool patching_is_empty(const struct patching *patching)
{
    return patching->objects.count == 0 && !patching->ring_address;
}

bool patching_covers(const struct patching *patching, pid_t tid, const struct loaded_object *object)
{
    /* A library that was closed and opened again at the same address has lost its patches. */
    ARRAY_FOREACH (patched, &patching->objects)
        if (patched->object.plan == object->plan && patched->object.bias == object->bias &&
            patch_is_applied(&patched->stubs->patches[0], tid))
            return true;
    return false;
}

const struct patched_object *patching_find_stubs(const struct patching *patching, uint64_t address)
{
    ARRAY_FOREACH (patched, &patching->objects)
        if (address - patched->stubs->address < patched->stubs->size)
            return patched;
    return NULL;
}

uint64_t patching_hop_origin(const struct patching *patching, pid_t tid, uint64_t address)
{
    ARRAY_FOREACH (patched, &patching->objects) {
        const struct patch *hop = stubs_hop(patched->stubs, address);
        if (hop && patch_is_applied(hop, tid))
            return hop->hop_from;
    }
    return 0;
}

struct stage patching_stage(const struct patching *patching, uint64_t address)
{
    ARRAY_FOREACH (patched, &patching->objects) {
        const struct loaded_object *object = &patched->object;
        if (object->plan && object->start <= address && address < object->end)
            return plan_stage(object->plan, address - object->bias);
    }
    return (struct stage){.step = STAGE_ELSEWHERE};
}
