#include "tracer/observers/faults/regions.h"

#include <string.h>

char *name_backing(const char *path)
{
    static const char deleted[] = " (deleted)";
    if (!path[0] || strcmp(path, "//anon") == 0 || strncmp(path, "[anon:", strlen("[anon:")) == 0)
        return copy_text("[anonymous]");
    if (strcmp(path, "/dev/zero (deleted)") == 0)
        return copy_text("[shared anonymous]");
    size_t length = strlen(path);
    if (length > strlen(deleted) && strcmp(path + length - strlen(deleted), deleted) == 0)
        length -= strlen(deleted);
    return allocated(strndup(path, length));
}

static size_t first_ending_after(const region_list *regions, uint64_t address)
{
    size_t low = 0, high = regions->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (regions->items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void insert(region_list *regions, size_t index, struct region region)
{
    ARRAY_PUSH(regions, region);
    struct region *place = regions->items + index;
    memmove(place + 1, place, (regions->count - 1 - index) * sizeof region);
    *place = region;
}

/* Makes ADDRESS a boundary. Returns the index of the first region at or above it. */
static size_t split_at(region_list *regions, uint64_t address)
{
    size_t index = first_ending_after(regions, address);
    if (index == regions->count || regions->items[index].start >= address)
        return index;
    struct region upper = regions->items[index];
    upper.start = address;
    upper.name = copy_text(upper.name);
    regions->items[index].end = address;
    insert(regions, index + 1, upper);
    return index + 1;
}

/* Takes over the name. */
static void cover(region_list *regions, struct region region)
{
    size_t first = split_at(regions, region.start);
    size_t after = split_at(regions, region.end);
    if (first == after) {
        insert(regions, first, region);
        return;
    }
    for (size_t i = first; i < after; i++)
        free(regions->items[i].name);
    regions->items[first] = region;
    memmove(regions->items + first + 1, regions->items + after,
            (regions->count - after) * sizeof region);
    regions->count -= after - first - 1;
}

void regions_add(region_list *regions, struct region region, const char *path)
{
    region.name = name_backing(path);
    cover(regions, region);
}

const struct region *regions_find(const region_list *regions, uint64_t address)
{
    size_t index = first_ending_after(regions, address);
    bool found = index < regions->count && regions->items[index].start <= address;
    return found ? &regions->items[index] : NULL;
}

void regions_replace(region_list *regions, const struct maps *maps, int64_t read_ns)
{
    region_list fresh = {0};
    ARRAY_FOREACH (mapping, &maps->mappings) {
        struct region region = {
            .start = mapping->start, .end = mapping->end, .inode = mapping->inode};
        /* perf and /proc spell the path of a file in a chroot differently. */
        const struct region *known = regions_find(regions, mapping->start);
        bool same_file = known && known->inode && known->inode == mapping->inode;
        regions_add(&fresh, region, same_file ? known->name : mapping->path);
    }
    ARRAY_FOREACH (region, regions) {
        if (region->mapped_ns >= read_ns)
            cover(&fresh, *region);
        else
            free(region->name);
    }
    free(regions->items);
    *regions = fresh;
}

void regions_free(region_list *regions)
{
    ARRAY_FOREACH (region, regions)
        free(region->name);
    free(regions->items);
    *regions = (region_list){0};
}
