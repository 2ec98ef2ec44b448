/* A tracee's memory, kept for the length of one walk. Each fetch costs a thread switch, so the
 * pages that a walk is likely to need are fetched together. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum { CACHED_PAGE_SIZE = 4096, CACHED_PAGE_COUNT = 32, MAX_LIKELY_PAGES = 12 };

/* The top of a stack from a perf sample. The thread has run since, so its real stack is of no use.
 */
struct stack_copy {
    uint64_t start;
    const unsigned char *bytes; /* NULL if there is none */
    size_t size;
};

/* What one walk has read, which the next in that process will probably read too. */
struct likely_pages {
    size_t stack_count;
    struct {
        uint64_t items[MAX_LIKELY_PAGES];
        size_t count;
    } others;
};

struct pages {
    pid_t tid;
    struct stack_copy stack;
    bool left_stack_copy; /* a read of the stack fell outside the copy */
    bool late;            /* something that the walk needs could not be had in time */
    uint64_t failures;    /* counts reads that failed */
    struct likely_pages used;
    size_t fetched;
    uint64_t addresses[CACHED_PAGE_COUNT]; /* 0 for none, as nothing is mapped there */
    unsigned char bytes[CACHED_PAGE_COUNT][CACHED_PAGE_SIZE];
};

/* Forgets what was read, and reads from TID from now on. */
void pages_reset(struct pages *pages, pid_t tid, struct stack_copy stack,
                 const struct likely_pages *likely);

bool pages_read(struct pages *pages, uint64_t address, void *buffer, size_t size);
/* Likewise, but from the copy of the stack alone if there is one. */
bool pages_read_stack(struct pages *pages, uint64_t address, void *buffer, size_t size);
