/* A module is an ELF file, or one process's JIT code. There is one however many processes map it.
 * It keeps open the files that its symbols are in, as the process and even its files may be gone by
 * the report. */
#pragma once

#include "tracer/observers/stacks/image.h"
#include "tracer/observers/stacks/perf_map.h"

#include <sys/stat.h>

enum module_kind { MODULE_ELF, MODULE_JIT, MODULE_LABEL };

struct debug_file {
    char *path; /* as the tracee sees it; NULL if there is none */
    int descriptor;
    bool by_checksum; /* it is the right one only if its CRC is this: */
    uint32_t checksum;
};

struct module {
    uint64_t key;
    uint16_t number;
    enum module_kind kind;
    char *path;

    bool is_64_bit;
    uint64_t eh_frame_hdr; /* its address, or 0 unless there is one in the usual format */
    uint64_t start, end;   /* of what is loaded from the file, in the module's own addresses */
    uint64_t first_bias;   /* in the process where it was first seen */
    struct build_id build_id;
    /* Descriptors are -1 once too many are held: then files are looked for again by path. */
    int file;
    struct stat file_status;
    uint64_t size_by_headers; /* the file must be this long to hold all of its segments */
    struct image_copy copy;   /* only if there is no file to be had */
    struct debug_file debug;
    struct perf_map_source perf_map;

    struct libdw_table *libdw_table; /* only for the thread that unwinds */
    struct symbols *symbols;         /* guarded by the store's naming lock */
};

struct modules;

struct modules *modules_new(void);
void modules_free(struct modules *modules);

/* These two return NULL when there are too many modules. */
struct module *module_of_image(struct modules *modules, const struct image *image,
                               const struct mapping *code, uint64_t fingerprint);
struct module *module_of_jit(struct modules *modules, pid_t tid);

/* One with no code, such as "[kernel]". */
struct module *module_of_label(struct modules *modules, const char *label);

/* A new descriptor of the module's file, or -1 if that is lost or has been written to since. */
int module_open(const struct module *module);
/* Whether PATH, under TID's root directory, is still the module's file, whole and unchanged. */
bool module_is_intact_at(const struct module *module, pid_t tid, const char *path);

void libdw_table_free(struct libdw_table *table);
