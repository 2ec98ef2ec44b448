/* Finds the code that a process has mapped, and how to patch it. The process may be running. */
#pragma once

#include "tracer/backends/inline/injection.h"
#include "tracer/backends/inline/machine.h"

/* Analyses each file once, however many processes map it. */
struct elf_cache;

/* WANTED must outlive it. */
struct elf_cache *elf_cache_new(const struct wanted_calls *wanted);
void elf_cache_free(struct elf_cache *elf_cache);

struct loaded_object {
    const struct plan *plan; /* lasts as long as the catalog */
    uint64_t bias;
    uint64_t start, end; /* of its code */
};

static inline bool is_same_object(const struct loaded_object *a, const struct loaded_object *b)
{
    return a->plan == b->plan && a->bias == b->bias;
}

struct code_scan {
    struct maps maps;
    ARRAY_OF(struct loaded_object) objects; /* those with something to patch */
    ARRAY_OF(struct code_cave) caves;
    char *fallback_reason; /* why the process cannot be patched, or NULL */
    bool generates_code;
};

/* With PLANNING false, it is quick and finds no objects. */
struct code_scan code_scan_process(struct elf_cache *elf_cache, pid_t tid, bool planning);
void code_scan_free(struct code_scan *scan);
bool code_scan_has_object(const struct code_scan *scan, const struct loaded_object *object);

/* Whether MAPPING is of the memfd called NAME. */
bool is_memfd(const struct mapping *mapping, const char *name);

/* A free range of SIZE bytes within jump range of OBJECT that no heap or stack needs; or 0. */
uint64_t find_gap_near(const struct maps *maps, const struct loaded_object *object, size_t size);
