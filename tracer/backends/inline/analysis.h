/* Reads and disassembles the files that a process has mapped as code, in the background. Each file
 * is analysed once, however many processes map it, and none is kept open or mapped. */
#pragma once

#include "tracer/backends/inline/machine.h"

struct elf_cache;

/* With WANTED NULL, files get no plans. */
struct elf_cache *elf_cache_new(const struct wanted_calls *wanted);
/* It lasts until any abandoned analysis has ended too. */
void elf_cache_release(struct elf_cache *elf_cache);

/* Lasts as long as the cache. */
struct code_file {
    char *identity;
    segment_list segments;
    struct plan *plan;     /* NULL if there is nothing to patch */
    char *fallback_reason; /* to follow its name; or NULL */
};

struct mapped_file {
    struct mapping mapping; /* without its path */
    const struct code_file *file;
};

typedef ARRAY_OF(struct mapped_file) mapped_files;

/* Whether MAPPING is code that comes from a file or the vDSO. */
bool needs_analysis(const struct mapping *mapping);
/* NULL if that has not been analysed. */
const struct code_file *mapped_files_find(const mapped_files *files, const struct mapping *mapping);
/* For when ADDRESS has been mapped anew: the same inode may hold other code by now. */
void mapped_files_forget(mapped_files *files, uint64_t address);
mapped_files mapped_files_copy(const mapped_files *files);

struct analysis;

/* Of what the process of TID has mapped and is not in KNOWN. NULL if no thread is to be had. */
struct analysis *analysis_start(struct elf_cache *elf_cache, pid_t tid, const mapped_files *known);
/* If ANALYSIS is done within TIMEOUT_MS, ends it and replaces FILES with all that is mapped. */
bool analysis_finish(struct analysis *analysis, int timeout_ms, mapped_files *files);
void analysis_abandon(struct analysis *analysis);
