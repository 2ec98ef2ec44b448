#include "tracer/backends/inline/code_scan.h"

#include <string.h>
#include <unistd.h>

#define LOWEST_ADDRESS (UINT64_C(1) << 20)
#define HEAP_ALLOWANCE (UINT64_C(1) << 30)
#define STACK_ALLOWANCE (UINT64_C(64) << 20)

static void add_cave(struct code_scan *scan, const struct segment *segment,
                     const struct mapping *mapping, uint64_t bias)
{
    uint64_t code_end = segment->address + segment->size;
    uint64_t page_end = roundup(code_end, (uint64_t)getpagesize());
    struct code_cave cave = {.address = bias + page_end - CAVE_SIZE};
    if (page_end - code_end < CAVE_SIZE || cave.address < mapping->start ||
        cave.address >= mapping->end)
        return;
    memcpy(cave.original, segment->page_tail, CAVE_SIZE);
    ARRAY_PUSH(&scan->caves, cave);
}

bool code_scan_has_object(const struct code_scan *scan, const struct loaded_object *object)
{
    ARRAY_FOREACH (known, &scan->objects)
        if (is_same_object(known, object))
            return true;
    return false;
}

static void add_segments(struct code_scan *scan, const struct code_file *file,
                         const struct mapping *mapping)
{
    ARRAY_FOREACH (segment, &file->segments) {
        if (segment->offset >= mapping->offset + (mapping->end - mapping->start) ||
            segment->offset + segment->size <= mapping->offset)
            continue;
        uint64_t start = mapping->start - mapping->offset + segment->offset;
        uint64_t bias = start - segment->address;
        add_cave(scan, segment, mapping, bias);
        struct loaded_object object = {file->plan, bias, start, start + segment->size};
        if (file->plan && !code_scan_has_object(scan, &object))
            ARRAY_PUSH(&scan->objects, object);
    }
}

static void scan_mapping(struct code_scan *scan, const struct code_file *file,
                         const struct mapping *mapping)
{
    const char *slash = strrchr(mapping->path, '/');
    scan->awaits_analysis |= !file;
    if (!file)
        return;
    if (file->fallback_reason && !scan->fallback_reason)
        scan->fallback_reason =
            format_text("%s %s", slash ? slash + 1 : mapping->path, file->fallback_reason);
    add_segments(scan, file, mapping);
}

struct code_scan code_scan_process(const mapped_files *files, pid_t tid)
{
    struct code_scan scan = {.maps = maps_read(tid)};
    ARRAY_FOREACH (mapping, &scan.maps.mappings) {
        if (needs_analysis(mapping))
            scan_mapping(&scan, mapped_files_find(files, mapping), mapping);
        else if (mapping->executable && !is_memfd(mapping, STUBS_NAME))
            scan.generates_code |= strcmp(mapping->path, "[vsyscall]") != 0;
    }
    return scan;
}

void code_scan_free(struct code_scan *scan)
{
    maps_free(&scan->maps);
    free(scan->objects.items);
    free(scan->caves.items);
    free(scan->fallback_reason);
}

/* The heap grows up from the end of the program's data, and the stack grows down. */
static uint64_t place_in_gap(const struct mapping *below, const struct mapping *above, size_t size)
{
    uint64_t start = below ? below->end : LOWEST_ADDRESS;
    uint64_t gap = above->start > start ? above->start - start : 0;
    if (strcmp(above->path, "[stack]") == 0)
        return gap >= size + STACK_ALLOWANCE ? start : 0;
    if (strcmp(above->path, "[heap]") == 0 ||
        (below && strcmp(below->path, "[heap]") == 0 && gap < HEAP_ALLOWANCE))
        return 0;
    return gap >= size ? above->start - size : 0;
}

uint64_t find_gap_near(const struct maps *maps, const struct loaded_object *object, size_t size)
{
    uint64_t best = 0;
    const struct mapping *below = NULL;
    ARRAY_FOREACH (above, &maps->mappings) {
        uint64_t address = place_in_gap(below, above, size);
        below = above;
        bool in_reach =
            MAX(address + size, object->end) - MIN(address, object->start) < STUBS_REACH;
        /* Prefer the nearest gap below the object, as neither heap nor stack grows there. */
        if (address && in_reach && (!best || address < object->start))
            best = address;
    }
    return best;
}
