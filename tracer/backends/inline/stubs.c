#include "tracer/backends/inline/stubs.h"

#include "base/memory.h"
#include "tracer/os/memory.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { LARGEST_STUBS = 64 << 20, BUFFER_SIZE = 4096 };

bool is_memfd(const struct mapping *mapping, const char *name)
{
    static const char prefix[] = "/memfd:";
    return strncmp(mapping->path, prefix, strlen(prefix)) == 0 &&
           strncmp(mapping->path + strlen(prefix), name, strlen(name)) == 0;
}

static bool journal_is_valid(const struct stubs *stubs)
{
    for (size_t i = 0; i < stubs->patch_count; i++)
        if (stubs->patches[i].size == 0 || stubs->patches[i].size > MAX_PATCH_SIZE)
            return false;
    for (size_t i = 0; i < stubs->point_count; i++) {
        const uint8_t *bytes = (const uint8_t *)&stubs->points[i];
        if (bytes[offsetof(struct stub_point, can_rewind)] > 1 ||
            bytes[offsetof(struct stub_point, is_interior)] > 1)
            return false;
    }
    return true;
}

struct stubs *stubs_parse(uint64_t address, size_t size, const uint8_t *image, size_t image_size)
{
    struct stubs *stubs = NEW(struct stubs);
    *stubs = (struct stubs){.address = address, .size = size, .users = 1};
    struct stubs_header header;
    if (image_size < sizeof header || memcmp(image, STUBS_MAGIC, sizeof header.magic) != 0)
        return stubs;
    memcpy(&header, image, sizeof header);
    size_t points_size = header.point_count * sizeof(struct stub_point);
    size_t journal_size = points_size + header.patch_count * sizeof(struct patch);
    if (header.code_end + journal_size > image_size)
        return stubs;

    stubs->code_end = header.code_end;
    stubs->points = allocated(malloc(journal_size + 1));
    stubs->patches = (struct patch *)(stubs->points + header.point_count);
    stubs->point_count = header.point_count;
    stubs->patch_count = header.patch_count;
    memcpy(stubs->points, image + header.code_end, journal_size);
    if (!journal_is_valid(stubs))
        stubs->point_count = stubs->patch_count = 0;
    return stubs;
}

struct stubs *stubs_read(pid_t tid, uint64_t address, size_t size)
{
    size_t wanted = MIN(size, LARGEST_STUBS);
    AUTO_FREE uint8_t *image = allocated(malloc(wanted));
    errno = 0;
    size_t image_size = read_memory(tid, address, image, wanted);
    return errno == ETIMEDOUT ? NULL : stubs_parse(address, size, image, image_size);
}

void stubs_release(struct stubs *stubs)
{
    if (--stubs->users > 0)
        return;
    free(stubs->points);
    free(stubs);
}

const struct stub_point *stubs_point(const struct stubs *stubs, uint64_t address)
{
    uint64_t offset = address - stubs->address;
    if (offset >= stubs->code_end)
        return NULL;
    size_t low = 0, high = stubs->point_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (stubs->points[middle].offset <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 ? &stubs->points[low - 1] : NULL;
}

const struct stub_point *stubs_interior(const struct stubs *stubs, uint64_t original)
{
    for (size_t i = 0; i < stubs->point_count; i++)
        if (stubs->points[i].original == original && stubs->points[i].is_interior)
            return &stubs->points[i];
    return NULL;
}

const struct patch *stubs_trampoline(const struct stubs *stubs, uint64_t address)
{
    for (size_t i = 0; i < stubs->patch_count; i++)
        if (stubs->patches[i].address == address && stubs->patches[i].trampoline_from)
            return &stubs->patches[i];
    return NULL;
}

/* The block of a process's memory that was read last. Neighbouring patches mostly share one. */
struct page_buffer {
    /* Code that is known to be on a local file system is read through MEMORY. With a TID, anything
     * may have been mapped there since, and the read has a deadline. */
    int memory;
    pid_t tid;
    bool timed_out;
    uint64_t address; /* 0 if none */
    bool readable;
    uint8_t bytes[BUFFER_SIZE];
};

static bool memory_matches(struct page_buffer *buffer, const struct patch *patch,
                           const uint8_t *expected)
{
    uint64_t offset = patch->address % BUFFER_SIZE, block = patch->address - offset;
    if (block != buffer->address) {
        errno = 0;
        buffer->address = block;
        buffer->readable =
            buffer->tid
                ? read_memory(buffer->tid, block, buffer->bytes, BUFFER_SIZE) == BUFFER_SIZE
                : pread(buffer->memory, buffer->bytes, BUFFER_SIZE, (off_t)block) == BUFFER_SIZE;
        buffer->timed_out |= errno == ETIMEDOUT;
    }
    return buffer->readable && offset + patch->size <= BUFFER_SIZE &&
           memcmp(buffer->bytes + offset, expected, patch->size) == 0;
}

/* The two bytes of a short jump could match by chance, so its trampoline must match too. */
static bool is_in_place(struct page_buffer *buffer, const struct stubs *stubs, size_t index)
{
    const struct patch *patch = &stubs->patches[index];
    return memory_matches(buffer, patch, patch->patched) &&
           (patch->size == MAX_PATCH_SIZE ||
            (index > 0 && memory_matches(buffer, patch - 1, patch[-1].patched)));
}

bool stubs_may_be_reached(const struct stubs *stubs, pid_t tid)
{
    struct page_buffer buffer = {.tid = tid};
    for (size_t i = 0; i < stubs->patch_count; i++)
        if (is_in_place(&buffer, stubs, i))
            return true;
    return buffer.timed_out;
}

static bool write_patch(int memory, const struct patch *patch, const uint8_t *bytes)
{
    return pwrite(memory, bytes, patch->size, (off_t)patch->address) == patch->size;
}

bool patch_is_applied(const struct patch *patch, pid_t tid)
{
    uint8_t found[MAX_PATCH_SIZE];
    return read_memory(tid, patch->address, found, patch->size) == patch->size &&
           memcmp(found, patch->patched, patch->size) == 0;
}

bool stubs_apply(const struct stubs *stubs, int memory)
{
    struct page_buffer buffer = {.memory = memory};
    for (size_t i = 0; i < stubs->patch_count; i++)
        if (!memory_matches(&buffer, &stubs->patches[i], stubs->patches[i].original))
            return false;
    for (size_t i = 0; i < stubs->patch_count; i++)
        if (!write_patch(memory, &stubs->patches[i], stubs->patches[i].patched))
            return false;
    return true;
}

bool stubs_revert(const struct stubs *stubs, pid_t tid, int memory)
{
    struct page_buffer buffer = {.tid = tid};
    for (size_t i = stubs->patch_count; i-- > 0;) {
        const struct patch *patch = &stubs->patches[i];
        bool in_place = is_in_place(&buffer, stubs, i);
        if (buffer.timed_out || (in_place && !write_patch(memory, patch, patch->original)))
            return false;
    }
    return true;
}
