#include "tracer/observers/stacks/pages.h"

#include "base/memory.h"
#include "tracer/os/memory.h"

#include <errno.h>
#include <string.h>

enum { STACK_PAGES_AT_ONCE = 8 };

static uint64_t page_of(uint64_t address)
{
    return address - address % CACHED_PAGE_SIZE;
}

static size_t take_slot(struct pages *pages)
{
    size_t slot = pages->fetched++ % CACHED_PAGE_COUNT;
    pages->addresses[slot] = 0;
    return slot;
}

/* Fetches those of the pages that are resident. The stack's begin at STACK. */
static void fetch_likely(struct pages *pages, uint64_t stack, const struct likely_pages *likely)
{
    struct memory_piece pieces[STACK_PAGES_AT_ONCE + MAX_LIKELY_PAGES];
    size_t stack_count = MIN(likely->stack_count, STACK_PAGES_AT_ONCE);
    size_t count = stack_count + likely->others.count, first = pages->fetched;
    for (size_t i = 0; i < count; i++)
        pieces[i] = (struct memory_piece){i < stack_count ? stack + i * CACHED_PAGE_SIZE
                                                          : likely->others.items[i - stack_count],
                                          pages->bytes[take_slot(pages)]};
    pages->late |= count > 0 && !read_resident_pieces(pages->tid, pieces, count, CACHED_PAGE_SIZE);
    for (size_t i = 0; i < count && !pages->late; i++)
        pages->addresses[(first + i) % CACHED_PAGE_COUNT] = pieces[i].address;
}

void pages_reset(struct pages *pages, pid_t tid, struct stack_copy stack,
                 const struct likely_pages *likely)
{
    pages->stack = stack;
    pages->tid = tid;
    pages->late = false;
    pages->used = (struct likely_pages){0};
    pages->fetched = 0;
    memset(pages->addresses, 0, sizeof pages->addresses);
    fetch_likely(pages, page_of(stack.start), likely);
}

static const unsigned char *find_cached(const struct pages *pages, uint64_t page)
{
    for (size_t slot = 0; slot < CACHED_PAGE_COUNT; slot++) {
        if (pages->addresses[slot] == page)
            return pages->bytes[slot];
    }
    return NULL;
}

static const unsigned char *fetch(struct pages *pages, uint64_t page)
{
    size_t slot = take_slot(pages);
    errno = 0;
    if (read_memory(pages->tid, page, pages->bytes[slot], CACHED_PAGE_SIZE) != CACHED_PAGE_SIZE) {
        pages->late |= errno == ETIMEDOUT;
        return NULL;
    }
    pages->addresses[slot] = page;
    return pages->bytes[slot];
}

static bool copy_out(struct pages *pages, uint64_t address, void *buffer, size_t size)
{
    for (size_t done = 0; done < size;) {
        uint64_t page = page_of(address + done);
        const unsigned char *bytes = page ? find_cached(pages, page) ?: fetch(pages, page) : NULL;
        if (!bytes) {
            pages->failures++;
            return false;
        }
        size_t offset = address + done - page;
        size_t part = MIN(size - done, CACHED_PAGE_SIZE - offset);
        memcpy((char *)buffer + done, bytes + offset, part);
        done += part;
    }
    return true;
}

bool pages_read(struct pages *pages, uint64_t address, void *buffer, size_t size)
{
    bool listed = pages->used.others.count == MAX_LIKELY_PAGES;
    ARRAY_FOREACH (page, &pages->used.others)
        listed |= *page == page_of(address);
    if (!listed)
        pages->used.others.items[pages->used.others.count++] = page_of(address);
    return copy_out(pages, address, buffer, size);
}

bool pages_read_stack(struct pages *pages, uint64_t address, void *buffer, size_t size)
{
    const struct stack_copy *stack = &pages->stack;
    uint64_t offset = address - stack->start;
    if (!stack->bytes) {
        uint64_t page = page_of(address), index = (page - page_of(stack->start)) / CACHED_PAGE_SIZE;
        if (index < STACK_PAGES_AT_ONCE)
            pages->used.stack_count = MAX(pages->used.stack_count, index + 1);
        if (!find_cached(pages, page))
            fetch_likely(pages, page, &(struct likely_pages){.stack_count = STACK_PAGES_AT_ONCE});
        return copy_out(pages, address, buffer, size);
    }
    if (offset > stack->size || size > stack->size - offset) {
        pages->left_stack_copy = true;
        return false;
    }
    memcpy(buffer, stack->bytes + offset, size);
    return true;
}
