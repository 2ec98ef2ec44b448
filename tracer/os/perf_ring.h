/* A perf event and its buffer of records. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct perf_ring {
    int descriptor;
    struct perf_event_mmap_page *header; /* NULL unless open */
    const char *data;
    size_t data_size;
};

/* perf_event_open for a software event or a breakpoint in user code, with CLOCK_MONOTONIC times and
 * O_CLOEXEC. Fills in those parts of ATTRIBUTES. Returns a descriptor, or -1 with errno. */
int perf_open_software(struct perf_event_attr *attributes, pid_t tid, int cpu);

/* Takes over DESCRIPTOR, which may be -1. PAGES is a power of two. False with errno on failure:
 * ENOMEM if no more memory may be locked. */
bool perf_ring_map(struct perf_ring *ring, int descriptor, size_t pages);
/* Likewise, but new records overwrite old ones. Only perf_ring_copy can read it. */
bool perf_ring_map_overwriting(struct perf_ring *ring, int descriptor, size_t pages);
void perf_ring_close(struct perf_ring *ring);

/* Moves the next record into RECORD, cut to SIZE bytes. False if there is none. */
bool perf_ring_next(struct perf_ring *ring, struct perf_event_header *record, size_t size);
/* The same in two steps. */
bool perf_ring_peek(const struct perf_ring *ring, struct perf_event_header *record, size_t size);
void perf_ring_skip(struct perf_ring *ring, const struct perf_event_header *record);

/* Copies out SIZE bytes from POSITION, an unwrapped offset like data_head. */
void perf_ring_copy(const struct perf_ring *ring, uint64_t position, void *buffer, size_t size);
