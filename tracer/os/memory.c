#include "tracer/os/memory.h"

#include "tracer/os/proc.h"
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

void forget_address_spaces(void)
{
    generation++;
}

static int pagemap_of(pid_t tid)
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
        slot->tid = slot->descriptor < 0 ? 0 : tid;
    }
    return slot->descriptor;
}

/* Whether a read would need no page fault. */
static bool is_present(pid_t tid, uint64_t address, size_t size)
{
    uint64_t entries[ENTRIES_AT_ONCE], page_size = getpagesize(), first = address / page_size;
    size_t count = (address + size - 1) / page_size - first + 1, length = count * sizeof entries[0];
    if (count > ENTRIES_AT_ONCE ||
        pread(pagemap_of(tid), entries, length, (off_t)(first * sizeof entries[0])) != (ssize_t)length)
        return false;
    while (count > 0 && (entries[count - 1] & PAGE_PRESENT))
        count--;
    return count == 0;
}

struct mem_file_read {
    uint64_t address;
    struct iovec buffer;
    ssize_t length;
};

static void read_mem_file(void *data)
{
    struct mem_file_read *read = data;
    read->length = preadv(KEPT_DESCRIPTOR, &read->buffer, 1, (off_t)read->address);
}

static size_t read_or_fault(pid_t tid, uint64_t address, void *buffer, size_t size)
{
    struct mem_file_read read = {address, {buffer, size}, -1};
    bool present = is_present(tid, address, size);
    if (present)
        read.length =
            process_vm_readv(tid, &read.buffer, 1, &(struct iovec){(void *)address, size}, 1, 0);
    if (read.length < 0) {
        /* Opened here, since Yama would not let the child. */
        AUTO_CLOSE int file = proc_open(tid, "mem", O_RDONLY);
        if (file >= 0 && present)
            read.length = pread(file, buffer, size, (off_t)address);
        else if (file >= 0)
            run_in_child(read_mem_file, &read, file);
    }
    return MAX(read.length, 0);
}

struct memory_read {
    pid_t tid;
    uint64_t address;
    size_t size; /* wanted, and then read */
    char bytes[];
};

static void read_bytes(void *data)
{
    struct memory_read *read = data;
    read->size = read_or_fault(read->tid, read->address, read->bytes, read->size);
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
        bool whole = read_or_fault(read->tid, at, read->bytes + length, wanted) == wanted;
        ended = !whole || memchr(read->bytes + length, '\0', wanted);
        length = whole ? length + wanted : 0;
    }
    read->size = length;
}

static size_t read_on_worker(void (*run)(void *), pid_t tid, uint64_t address, void *buffer,
                             size_t size)
{
    if (!address || !size)
        return 0;
    struct memory_read *read = allocated(malloc(sizeof *read + size));
    *read = (struct memory_read){tid, address, size};
    if (!run_with_deadline(tid, RESOURCE_MEMORY, (struct work){run, free, read}))
        return 0;
    size = read->size;
    memcpy(buffer, read->bytes, size);
    free(read);
    return size;
}

size_t read_memory(pid_t tid, uint64_t address, void *buffer, size_t size)
{
    return read_on_worker(read_bytes, tid, address, buffer, size);
}

bool read_string(pid_t tid, uint64_t address, char *buffer, size_t size)
{
    size_t length = read_on_worker(read_until_nul, tid, address, buffer, size - 1);
    buffer[length] = '\0';
    return length > 0;
}
