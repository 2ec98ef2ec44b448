/* The stubs and the ring that are mapped into one process. */
#pragma once

#include "tracer/backends/inline/code_scan.h"

struct patched_object {
    struct loaded_object object; /* has no plan if an earlier lattrace left the stubs */
    struct stubs *stubs;
};

struct patch_set {
    ARRAY_OF(struct patched_object) objects;
    uint64_t ring_address;        /* 0 if none is mapped */
    bool handler_may_be_in_stubs; /* a signal frame may point into the stubs */
};

/* Finds the stubs and the ring that an earlier lattrace left. Empty if that cannot be done in time.
 */
struct patch_set patch_set_find(pid_t tid);
struct patch_set patch_set_copy(const struct patch_set *patch_set);
void patch_set_clear(struct patch_set *patch_set);

bool patch_set_is_empty(const struct patch_set *patch_set);
bool patch_set_covers(const struct patch_set *patch_set, pid_t tid,
                      const struct loaded_object *object);
/* Whether any of the SIZE bytes at ADDRESS are code that has been patched. */
bool patch_set_overlaps(const struct patch_set *patch_set, uint64_t address, uint64_t size);
/* The object whose stubs hold ADDRESS, or NULL. */
const struct patched_object *patch_set_find_stubs(const struct patch_set *patch_set,
                                                  uint64_t address);
/* If ADDRESS is an installed trampoline, the address of the short jump to it; else 0. */
uint64_t trampoline_origin(const struct patch_set *patch_set, pid_t tid, uint64_t address);
struct call_position patch_set_position(const struct patch_set *patch_set, uint64_t address);
