/* The stubs of one object, as mapped into a process. They end with a journal of all that is needed
 * to take them out again, so that any later lattrace can. */
#pragma once

#include "tracer/os/maps.h"

/* The names of the memfds, by which leftovers are found in a process's maps. */
#define STUBS_NAME "lattrace-stubs"
#define RING_NAME "lattrace-ring"
#define STUBS_MAGIC "lattrace stubs1"

/* Whether MAPPING is of the memfd called NAME. */
bool is_memfd(const struct mapping *mapping, const char *name);

enum { MAX_PATCH_SIZE = 5 };

struct patch {
    uint64_t address;
    uint64_t trampoline_from; /* for a trampoline, the short jump that leads to it; else 0 */
    uint8_t size;
    uint8_t original[MAX_PATCH_SIZE];
    uint8_t patched[MAX_PATCH_SIZE];
};

/* Maps the start of a moved instruction or a probe in the stubs back to the original code. */
struct stub_point {
    uint64_t original; /* the equivalent address in unpatched code */
    uint32_t offset;
    int8_t rewind; /* added to ORIGINAL while the code is patched */
    bool can_rewind;
    bool is_interior; /* ORIGINAL is in a window, past its start */
    uint8_t probe;    /* in the machine's numbering; 0 for none */
};

/* Followed by the code, the points by offset, and the patches in an order that is safe to apply. */
struct stubs_header {
    char magic[16];
    uint32_t code_end;
    uint32_t point_count;
    uint32_t patch_count;
};

struct stubs {
    uint64_t address;
    size_t size;
    uint32_t code_end;
    struct stub_point *points;
    size_t point_count;
    struct patch *patches;
    size_t patch_count;
    unsigned users; /* forks share them */
};

/* From the IMAGE of what is mapped at ADDRESS. A journal that makes no sense reads as empty. */
struct stubs *stubs_parse(uint64_t address, size_t size, const uint8_t *image, size_t image_size);
/* Likewise from the process. NULL if it could not be read in time. */
struct stubs *stubs_read(pid_t tid, uint64_t address, size_t size);
void stubs_release(struct stubs *stubs);

/* The point whose code holds ADDRESS, or NULL. */
const struct stub_point *stubs_point(const struct stubs *stubs, uint64_t address);
/* The point of the moved instruction that started at ORIGINAL inside a window, or NULL. */
const struct stub_point *stubs_interior(const struct stubs *stubs, uint64_t original);
const struct patch *stubs_trampoline(const struct stubs *stubs, uint64_t address);

bool patch_is_applied(const struct patch *patch, pid_t tid);
/* False only if no jump to STUBS is left in the process. */
bool stubs_may_be_reached(const struct stubs *stubs, pid_t tid);

/* MEMORY is the open mem file of a process whose threads are all stopped. This writes nothing
 * unless all the code is as in the file. */
bool stubs_apply(const struct stubs *stubs, int memory);
/* Skips addresses that no longer hold their patch, as after dlclose or MADV_DONTNEED. */
bool stubs_revert(const struct stubs *stubs, pid_t tid, int memory);
