#include "tracer/backends/inline/stubs.h"

#include "base/memory.h"
#include "tracer/os/memory.h"

#include <string.h>
#include <unistd.h>

enum { LARGEST_STUBS = 64 << 20, BUFFER_SIZE = 4096 };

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

struct stubs *stubs_read(pid_t tid, uint64_t address, size_t size)
{
    struct stubs *stubs = NEW(struct stubs);
    *stubs = (struct stubs){.address = address, .size = size, .users = 1};
    struct stubs_header header;
    if (read_memory(tid, address, &header, sizeof header) != sizeof header ||
        memcmp(header.magic, STUBS_MAGIC, sizeof header.magic) != 0)
        return stubs;
    size_t points_size = header.point_count * sizeof(struct stub_point);
    size_t journal_size = points_size + header.patch_count * sizeof(struct patch);
    if (header.code_end + journal_size > MIN(size, LARGEST_STUBS))
        return stubs;

    stubs->code_end = header.code_end;
    stubs->points = allocated(malloc(journal_size + 1));
    stubs->patches = (struct patch *)(stubs->points + header.point_count);
    stubs->point_count = header.point_count;
    stubs->patch_count = header.patch_count;
    if (read_memory(tid, address + header.code_end, stubs->points, journal_size) != journal_size ||
        !journal_is_valid(stubs))
        stubs->point_count = stubs->patch_count = 0;
    return stubs;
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
    int memory;
    uint64_t address; /* 0 if none */
    uint8_t bytes[BUFFER_SIZE];
};

static bool memory_matches(struct page_buffer *buffer, const struct patch *patch,
                           const uint8_t *expected)
{
    uint64_t offset = patch->address % BUFFER_SIZE, block = patch->address - offset;
    if (block != buffer->address)
        buffer->address =
            pread(buffer->memory, buffer->bytes, BUFFER_SIZE, (off_t)block) == BUFFER_SIZE ? block
                                                                                           : 0;
    return buffer->address && offset + patch->size <= BUFFER_SIZE &&
           memcmp(buffer->bytes + offset, expected, patch->size) == 0;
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

bool stubs_revert(const struct stubs *stubs, int memory)
{
    struct page_buffer buffer = {.memory = memory};
    /* The first patch is a long jump and is reverted last, so it shows whether any are applied. The
     * two bytes of a short jump could match by chance. */
    if (stubs->patch_count == 0 ||
        !memory_matches(&buffer, stubs->patches, stubs->patches[0].patched))
        return true;
    for (size_t i = stubs->patch_count; i-- > 0;) {
        const struct patch *patch = &stubs->patches[i];
        if (memory_matches(&buffer, patch, patch->patched) &&
            !write_patch(memory, patch, patch->original))
            return false;
    }
    return true;
}
