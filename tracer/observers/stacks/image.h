/* An ELF file as a tracee has it loaded, known from its memory alone. */
#pragma once

#include "tracer/os/maps.h"

#include <elf.h>

enum { MAX_SEGMENTS = 32, MAX_BUILD_ID = 32 };

struct build_id {
    unsigned char bytes[MAX_BUILD_ID];
    size_t size; /* 0 if there is none */
};

struct image {
    pid_t tid;
    bool wide;     /* 64-bit */
    uint64_t bias; /* from the file's own addresses to the tracee's */
    Elf64_Phdr segments[MAX_SEGMENTS];
    size_t segment_count;
};

struct image_copy {
    char *bytes;
    size_t size;
    size_t filled; /* the rest is untouched zeros */
};

/* A hash of the first bytes at HEADER, which hold the layout and the build id. 0 if unreadable. */
uint64_t image_fingerprint(pid_t tid, uint64_t header);

/* False unless there is an ELF header at HEADER and CODE maps one of its executable segments. */
bool image_read(pid_t tid, uint64_t header, const struct mapping *code, struct image *image);

/* The first of that type, or NULL. */
const Elf64_Phdr *image_segment(const struct image *image, uint32_t type);

struct build_id image_build_id(const struct image *image);

/* Rebuilds as much of the file as holds its dynamic symbols and, for 32-bit code, its unwind
 * tables. The caller frees the bytes, which are NULL if that would fill more than LIMIT. */
struct image_copy image_copy(const struct image *image, size_t limit);
