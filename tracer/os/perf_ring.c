#include "tracer/os/perf_ring.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int perf_open_software(struct perf_event_attr *attributes, pid_t tid, int cpu)
{
    attributes->type = attributes->bp_type ? PERF_TYPE_BREAKPOINT : PERF_TYPE_SOFTWARE;
    attributes->size = sizeof *attributes;
    attributes->exclude_kernel = 1;
    attributes->exclude_hv = 1;
    attributes->use_clockid = 1;
    attributes->clockid = CLOCK_MONOTONIC;
    return (int)syscall(SYS_perf_event_open, attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static bool map_ring(struct perf_ring *ring, int descriptor, size_t pages, int protection)
{
    *ring = (struct perf_ring){.descriptor = -1};
    if (descriptor < 0)
        return false;
    size_t page_size = getpagesize();
    void *memory = mmap(NULL, (1 + pages) * page_size, protection, MAP_SHARED, descriptor, 0);
    if (memory == MAP_FAILED) {
        close(descriptor);
        errno = ENOMEM;
        return false;
    }
    *ring = (struct perf_ring){
        .descriptor = descriptor,
        .header = memory,
        .data = (char *)memory + page_size,
        .data_size = pages * page_size,
    };
    return true;
}

bool perf_ring_map(struct perf_ring *ring, int descriptor, size_t pages)
{
    return map_ring(ring, descriptor, pages, PROT_READ | PROT_WRITE);
}

bool perf_ring_map_overwriting(struct perf_ring *ring, int descriptor, size_t pages)
{
    return map_ring(ring, descriptor, pages, PROT_READ);
}

void perf_ring_close(struct perf_ring *ring)
{
    if (!ring->header)
        return;
    munmap(ring->header, getpagesize() + ring->data_size);
    if (ring->descriptor >= 0)
        close(ring->descriptor);
    *ring = (struct perf_ring){.descriptor = -1};
}

void perf_ring_copy(const struct perf_ring *ring, uint64_t position, void *buffer, size_t size)
{
    size_t offset = position & (ring->data_size - 1);
    size_t before_wrap = MIN(size, ring->data_size - offset);
    memcpy(buffer, ring->data + offset, before_wrap);
    if (before_wrap < size)
        memcpy((char *)buffer + before_wrap, ring->data, size - before_wrap);
}

bool perf_ring_peek(const struct perf_ring *ring, struct perf_event_header *record, size_t size)
{
    uint64_t tail = ring->header->data_tail;
    if (tail == __atomic_load_n(&ring->header->data_head, __ATOMIC_ACQUIRE))
        return false;
    /* Records are aligned to the size of a header, so a header never wraps. */
    const struct perf_event_header *next =
        (const void *)(ring->data + (tail & (ring->data_size - 1)));
    perf_ring_copy(ring, tail, record, MIN(size, next->size));
    return true;
}

void perf_ring_skip(struct perf_ring *ring, const struct perf_event_header *record)
{
    uint64_t tail = ring->header->data_tail + record->size;
    __atomic_store_n(&ring->header->data_tail, tail, __ATOMIC_RELEASE);
}

bool perf_ring_next(struct perf_ring *ring, struct perf_event_header *record, size_t size)
{
    if (!perf_ring_peek(ring, record, size))
        return false;
    perf_ring_skip(ring, record);
    return true;
}
