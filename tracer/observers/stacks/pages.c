#include "tracer/observers/stacks/pages.h"

#include "base/memory.h"
#include "tracer/os/memory.h"

#include <string.h>

void pages_reset(struct pages *pages, pid_t tid, struct stack_copy stack)
{
    pages->stack = stack;
    pages->tid = tid;
    memset(pages->numbers, 0, sizeof pages->numbers);
}

static const unsigned char *fetch(struct pages *pages, uint64_t number)
{
    size_t index = number % CACHED_PAGE_COUNT;
    unsigned char *bytes = pages->bytes[index];
    if (number == 0)
        return NULL;
    if (pages->numbers[index] != number) {
        size_t size = read_memory(pages->tid, number * CACHED_PAGE_SIZE, bytes, CACHED_PAGE_SIZE);
        pages->numbers[index] = size == CACHED_PAGE_SIZE ? number : 0;
    }
    return pages->numbers[index] ? bytes : NULL;
}

bool pages_read(struct pages *pages, uint64_t address, void *buffer, size_t size)
{
    for (size_t done = 0; done < size;) {
        const unsigned char *page = fetch(pages, (address + done) / CACHED_PAGE_SIZE);
        if (!page) {
            pages->failures++;
            return false;
        }
        size_t offset = (address + done) % CACHED_PAGE_SIZE;
        size_t part = MIN(size - done, CACHED_PAGE_SIZE - offset);
        memcpy((char *)buffer + done, page + offset, part);
        done += part;
    }
    return true;
}

bool pages_read_stack(struct pages *pages, uint64_t address, void *buffer, size_t size)
{
    const struct stack_copy *stack = &pages->stack;
    uint64_t offset = address - stack->start;
    if (!stack->bytes)
        return pages_read(pages, address, buffer, size);
    if (offset > stack->size || size > stack->size - offset) {
        pages->left_stack_copy = true;
        return false;
    }
    memcpy(buffer, stack->bytes + offset, size);
    return true;
}
