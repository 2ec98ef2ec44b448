/* Finds the code that a process has mapped, and how to patch it. It opens no file, and is quick. */
#pragma once

#include "tracer/backends/inline/analysis.h"
#include "tracer/backends/inline/injection.h"

struct loaded_object {
    const struct plan *plan; /* lasts as long as the cache */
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
    bool awaits_analysis;  /* some of its files are not known, and are left out */
    bool generates_code;
};

struct code_scan code_scan_process(const mapped_files *files, pid_t tid);
void code_scan_free(struct code_scan *scan);
bool code_scan_has_object(const struct code_scan *scan, const struct loaded_object *object);

/* A free range of SIZE bytes within jump range of OBJECT that no heap or stack needs; or 0. */
uint64_t find_gap_near(const struct maps *maps, const struct loaded_object *object, size_t size);
