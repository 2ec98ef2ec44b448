/* What lattrace has put into one process. */
#pragma once

#include "tracer/backends/inline/survey.h"

struct patched_object {
    struct loaded_object object; /* has no plan if an earlier lattrace left the stubs */
    struct stubs *stubs;
};

struct patching {
    ARRAY_OF(struct patched_object) objects;
    uint64_t ring_address; /* 0 if none is mapped */
    bool may_have_strays;  /* signal handlers that will return into the stubs */
};

/* Takes in what an earlier lattrace left in MAPS. */
struct patching patching_find(pid_t tid, const struct maps *maps);
struct patching patching_copy(const struct patching *patching);
void patching_forget(struct patching *patching);

bool patching_is_empty(const struct patching *patching);
bool patching_covers(const struct patching *patching, pid_t tid,
                     const struct loaded_object *object);
/* The object whose stubs hold ADDRESS, or NULL. */
const struct patched_object *patching_find_stubs(const struct patching *patching, uint64_t address);
/* The short jump that leads to ADDRESS, if that is a hop and is in place; else 0. */
uint64_t patching_hop_origin(const struct patching *patching, pid_t tid, uint64_t address);
struct stage patching_stage(const struct patching *patching, uint64_t address);
