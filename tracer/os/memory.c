#include "tracer/os/memory.h"

#include "tracer/os/proc.h"
#include "tracer/os/shortage.h"
#include "tracer/os/target_file.h"
#include "tracer/os/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum { OPEN_PAGEMAPS = 16, ENTRIES_AT_ONCE = 64 };
#define PAGE_PRESENT (UINT64_C(1) << 63)

static atomic_uint generation = 1;

static __thread pid_t unlocked_tid;

void set_unlocked_address_space(pid_t tid)
{
    unlocked_tid = tid;
}

void forget_address_spaces(void)
{
    generation++;
}

static bool read_pagemap(pid_t tid, uint64_t first_page, uint64_t *entries, size_t count)
{
    static __thread struct {
        pid_t tid;
        unsigned generation;
        int descriptor;
    } pagemaps[OPEN_PAGEMAPS];
    __typeof__(pagemaps + 0) slot = &pagemaps[(unsigned)tid % OPEN_PAGEMAPS];
    if (slot->tid != tid || slot->generation != generation) {
        if (slot->tid)
            close(slot->descriptor);
        slot->generation = generation;
        slot->descriptor = proc_open(tid, "pagemap", O_RDONLY);
        slot->tid = may_keep_descriptor(slot->descriptor) ? tid : 0;
    }
    size_t length = count * sizeof *entries;
    ssize_t got = pread(slot->descriptor, entries, length, (off_t)(first_page * sizeof *entries));
    if (!slot->tid && slot->descriptor >= 0)
        close(slot->descriptor);
    return got == (ssize_t)length;
}

/* Whether a read would need no page fault. */
static bool is_present(pid_t tid, uint64_t address, size_t size)
{
    uint64_t entries[ENTRIES_AT_ONCE], page_size = getpagesize(), first = address / page_size;
    size_t count = (address + size - 1) / page_size - first + 1;
    if (count > ENTRIES_AT_ONCE || !read_pagemap(tid, first, entries, count))
        return false;
    while (count > 0 && (entries[count - 1] & PAGE_PRESENT))
        count--;
    return count == 0;
}

/* A read from another process holds the address space's lock throughout a page fault. If that
 * waited for a server, so would every thread of the target that maps or unmaps memory. */
static bool can_fault_in(pid_t tid, uint64_t address, size_t size)
{
    struct maps maps = maps_read(tid);
    bool can = maps_find(&maps, address);
    ARRAY_FOREACH (mapping, &maps.mappings) {
        if (can && mapping->end > address && mapping->start < address + size)
            can = mapping_is_local(tid, mapping);
    }
    maps_free(&maps);
    return can;
}

static size_t read_mem_file(pid_t tid, uint64_t address, void *buffer, size_t size)
{
    AUTO_CLOSE int file = proc_open(tid, "mem", O_RDONLY);
    ssize_t length = pread(file, buffer, size, (off_t)address);
    return MAX(length, 0);
}

static size_t read_present(pid_t tid, uint64_t address, void *buffer, size_t size)
{
    ssize_t length = process_vm_readv(tid, &(struct iovec){buffer, size}, 1,
                                      &(struct iovec){(void *)address, size}, 1, 0);
    return length < 0 ? read_mem_file(tid, address, buffer, size) : (size_t)length;
}

struct memory_read {
    pid_t tid;
    uint64_t address;
    size_t size; /* wanted, and then read */
    bool may_fault, met_absent_page;
    char bytes[];
};

/* Unlike process_vm_readv, the mem file does not wait for a userfaultfd. */
static size_t read_or_fault(struct memory_read *read, size_t offset, size_t size)
{
    uint64_t address = read->address + offset;
    if (is_present(read->tid, address, size))
        return read_present(read->tid, address, read->bytes + offset, size);
    read->met_absent_page = true;
    return read->may_fault && can_fault_in(read->tid, address, size)
               ? read_mem_file(read->tid, address, read->bytes + offset, size)
               : 0;
}

static void read_bytes(void *data)
{
    struct memory_read *read = data;
    read->size = read_or_fault(read, 0, read->size);
}

/* Leaves a size of 0 if the string runs into memory that cannot be read. */
static void read_until_nul(void *data)
{
    /* Most strings are short, and the page after one may be unmapped or costly to touch. */
    enum { PIECE = 256 };
    struct memory_read *read = data;
    size_t length = 0;
    for (bool ended = false; !ended && length < read->size;) {
        uint64_t at = read->address + length;
        size_t wanted = MIN(read->size - length, PIECE - at % PIECE);
        bool whole = read_or_fault(read, length, wanted) == wanted;
        ended = !whole || memchr(read->bytes + length, '\0', wanted);
        length = whole ? length + wanted : 0;
    }
    read->size = length;
}

static size_t read_with(void (*run)(void *), pid_t tid, uint64_t address, void *buffer, size_t size)
{
    if (!address || !size)
        return 0;
    struct memory_read *read = allocated(malloc(sizeof *read + size));
    *read = (struct memory_read){.tid = tid, .address = address, .size = size};
    if (tid == unlocked_tid)
        run(read);
    if (tid != unlocked_tid || read->met_absent_page) {
        read->size = size;
        read->may_fault = true;
        if (!run_with_deadline(tid, RESOURCE_MEMORY, (struct work){run, free, read}))
            return 0;
    }
    size = read->size;
    memcpy(buffer, read->bytes, size);
    free(read);
    return size;
}

size_t read_memory(pid_t tid, uint64_t address, void *buffer, size_t size)
{
    return read_with(read_bytes, tid, address, buffer, size);
}

struct pieces_read {
    pid_t tid;
    size_t count, size;
    uint64_t addresses[]; /* and then the bytes of each piece */
};

static char *bytes_of_piece(struct pieces_read *read, size_t index)
{
    return (char *)(read->addresses + read->count) + index * read->size;
}

static void read_pieces(void *data)
{
    struct pieces_read *read = data;
    for (size_t i = 0; i < read->count; i++) {
        uint64_t address = read->addresses[i];
        if (!is_present(read->tid, address, read->size) ||
            read_present(read->tid, address, bytes_of_piece(read, i), read->size) != read->size)
            read->addresses[i] = 0;
    }
}

bool read_resident_pieces(pid_t tid, struct memory_piece *pieces, size_t count, size_t size)
{
    struct pieces_read *read = allocated(malloc(sizeof *read + count * (sizeof(uint64_t) + size)));
    *read = (struct pieces_read){tid, count, size};
    for (size_t i = 0; i < count; i++)
        read->addresses[i] = pieces[i].address;
    if (tid == unlocked_tid)
        read_pieces(read);
    else if (!run_with_deadline(tid, RESOURCE_MEMORY, (struct work){read_pieces, free, read}))
        return false;
    for (size_t i = 0; i < count; i++) {
        pieces[i].address = read->addresses[i];
        if (pieces[i].address)
            memcpy(pieces[i].buffer, bytes_of_piece(read, i), size);
    }
    free(read);
    return true;
}

bool read_string(pid_t tid, uint64_t address, char *buffer, size_t size)
{
    size_t length = read_with(read_until_nul, tid, address, buffer, size - 1);
    buffer[length] = '\0';
    return length > 0;
}
