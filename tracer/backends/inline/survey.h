/* What a process has mapped, and how each part would be patched. The process need not be stopped.
 */
#pragma once

#include "tracer/backends/inline/injection.h"
#include "tracer/backends/inline/machine.h"

/* Analyses each file once, however many processes map it. */
struct catalog;

/* WANTED must outlive it. */
struct catalog *catalog_new(const struct wanted_calls *wanted);
void catalog_free(struct catalog *catalog);

struct loaded_object {
    const struct plan *plan; /* lasts as long as the catalog */
    uint64_t bias;
    uint64_t start, end; /* of its code */
};

struct survey {
    struct maps maps;
    ARRAY_OF(struct loaded_object) objects; /* those with something to patch */
    ARRAY_OF(struct cave) caves;
    char *obstacle; /* why the process cannot be covered, or NULL */
    bool generates_code;
};

/* With PLANNING false, it is quick and finds no objects. */
struct survey survey_process(struct catalog *catalog, pid_t tid, bool planning);
void survey_free(struct survey *survey);

/* Whether MAPPING is of the memfd called NAME. */
bool is_memfd(const struct mapping *mapping, const char *name);

/* An address within reach of OBJECT where SIZE bytes are free and in nothing's way; or 0. */
uint64_t find_room_near(const struct maps *maps, const struct loaded_object *object, size_t size);
