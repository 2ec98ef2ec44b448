/* A module is an ELF file, or one process's JIT code. There is one however many processes map it.
 * It keeps open the files that its symbols are in, as the process and even its files may be gone by
 * the report. Only workers touch those files, each in a task that holds a reference. */
#pragma once

#include "tracer/observers/stacks/image.h"
#include "tracer/observers/stacks/perf_map.h"
#include "tracer/os/target_file.h"
#include "tracer/os/worker.h"

#include <stdatomic.h>
#include <sys/stat.h>

enum module_kind { MODULE_ELF, MODULE_JIT, MODULE_LABEL };

struct debug_file {
    char *path; /* as the tracee sees it; NULL if there is none */
    struct target_file file;
    bool by_checksum; /* it is the right one only if its CRC is this: */
    uint32_t checksum;
};

/* What a task makes is for others to read only once it is done. */
enum task_state { TASK_WANTED, TASK_STARTED, TASK_DONE };

struct module {
    uint64_t key;
    atomic_uint references;
    uint16_t number;
    enum module_kind kind;
    char *path;

    bool is_local;
    bool is_64_bit;
    uint64_t start, end; /* of what is loaded from the file, in the module's own addresses */
    uint64_t first_bias; /* in the process where it was first seen */
    struct build_id build_id;

    /* Descriptors are -1 once too many are held: then files are looked for again by path. */
    _Atomic enum task_state files_task;
    _Atomic int64_t files_asked_ns;
    atomic_bool has_file;  /* the task has got as far as the next three */
    uint64_t eh_frame_hdr; /* its address, or 0 unless there is one in the usual format */
    struct target_file file;
    struct image_copy copy; /* only if there is no file to be had */
    struct debug_file debug;
    struct perf_map_source perf_map;
    size_t held_descriptors, copied_bytes;

    _Atomic enum task_state libdw_task;
    struct libdw_table *libdw_table;
    _Atomic enum task_state symbols_task;
    struct symbols *symbols; /* for a JIT there is no task, and the naming lock guards them */
};

struct modules;

struct modules *modules_new(void);
void modules_free(struct modules *modules);

/* These two return NULL when there are too many modules. */
struct module *module_of_image(struct modules *modules, const struct image *image,
                               const struct build_id *id, const struct mapping *code,
                               uint64_t fingerprint);
struct module *module_of_jit(struct modules *modules);

/* One with no code, such as "[kernel]". */
struct module *module_of_label(struct modules *modules, const char *label);

/* Starts the task that finds its files, unless that is started. TID has it mapped as CODE. */
void module_find_files(struct module *module, pid_t tid, uint64_t header,
                       const struct mapping *code);
/* For naming frames. Gives that task a moment to end, if it has only just begun. */
void module_await_files(const struct module *module);

/* Has a worker call RUN, unless *STATE shows that one has, and returns whether that is done. Work
 * that is late goes on, and serves later callers. */
bool module_run_once(struct module *module, _Atomic enum task_state *state,
                     void (*run)(struct module *module));

/* Within a task: a duplicate of HELD or, if that is -1, the regular file that is now at PATH. */
struct target_file reopen_file(struct target_file held, const char *path);
/* Likewise the module's file, or -1 if that is lost or has been written to since. */
int module_open(const struct module *module);
/* Whether nothing shows that the file has been replaced or written to. */
bool is_unchanged_file(const struct stat *then, const struct stat *now);

void libdw_table_free(struct libdw_table *table);
