/* An ELF file as a tracee has it loaded, known from its memory alone. But for the fingerprint,
 * these make many reads, so call them within work: see worker.h. */
#pragma once

#include "tracer/observers/stacks/pages.h"
#include "tracer/os/maps.h"

#include <elf.h>

enum { MAX_SEGMENTS = 32, MAX_BUILD_ID = 32 };

struct build_id {
    unsigned char bytes[MAX_BUILD_ID];
    size_t size; /* 0 if there is none */
};

struct image {
    pid_t tid;
    bool is_64_bit;
    uint64_t bias;          /* from the file's own addresses to the tracee's */
    bool starts_at_segment; /* the mapping of code has the very offset of its segment */
    uint64_t start, end;    /* of what is loaded from the file, in its own addresses */
    struct {
        Elf64_Phdr items[MAX_SEGMENTS];
        size_t count;
    } segments;
};

/* .eh_frame_hdr as every linker writes it. Entries follow, sorted, with offsets from the header. */
struct eh_frame_hdr {
    unsigned char format[4];
    int32_t eh_frame; /* from this field */
    uint32_t count;
};

struct eh_frame_hdr_entry {
    int32_t start, fde;
};

bool has_usual_format(const struct eh_frame_hdr *header);
/* Where .eh_frame is, if HEADER is at ADDRESS. */
uint64_t eh_frame_address(uint64_t address, const struct eh_frame_hdr *header);

struct image_copy {
    char *bytes;
    size_t size;
    size_t filled; /* the rest is untouched zeros */
};

/* A hash of the first bytes at HEADER, which hold the layout and the build id. 0 if unreadable. */
uint64_t image_fingerprint(struct pages *pages, uint64_t header);

/* False unless there is an ELF header at HEADER and CODE maps one of its executable segments. */
bool image_read(pid_t tid, uint64_t header, const struct mapping *code, struct image *image);

/* Its address in the file's own terms, or 0 if there is none or it has another format. */
uint64_t image_eh_frame_hdr(const struct image *image);

struct build_id image_build_id(const struct image *image);

/* Rebuilds as much of the file as holds its dynamic symbols and its unwind
 * tables. The caller frees the bytes, which are NULL if that would fill more than LIMIT. */
struct image_copy image_copy(const struct image *image, size_t limit);
