#include "tracer/os/range_map.h"

#include <string.h>

static size_t first_ending_after(const range_map *map, uint64_t address)
{
    size_t low = 0;
    for (size_t high = map->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (map->items[middle]->end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void insert_copy(range_map *map, size_t index, const struct mapping *item, size_t size)
{
    struct mapping *copy = memcpy(allocated(malloc(size)), item, size);
    copy->path = copy_text(item->path);
    ARRAY_PUSH(map, copy);
    memmove(map->items + index + 1, map->items + index, (map->count - 1 - index) * sizeof(void *));
    map->items[index] = copy;
}

static void remove_items(range_map *map, size_t first, size_t after)
{
    if (first == after)
        return;
    for (size_t i = first; i < after; i++) {
        free((char *)map->items[i]->path);
        free(map->items[i]);
    }
    memmove(map->items + first, map->items + after, (map->count - after) * sizeof(void *));
    map->count -= after - first;
}

/* Makes ADDRESS a boundary. Returns the index of the first item at or above it. */
static size_t split_at(range_map *map, uint64_t address, size_t item_size)
{
    size_t index = first_ending_after(map, address);
    if (index == map->count || map->items[index]->start >= address)
        return index;
    insert_copy(map, index + 1, map->items[index], item_size);
    struct mapping *lower = map->items[index], *upper = map->items[index + 1];
    upper->offset += address - lower->start;
    lower->end = upper->start = address;
    return index + 1;
}

void range_map_put(range_map *map, const struct mapping *item, size_t item_size)
{
    size_t first = split_at(map, item->start, item_size);
    remove_items(map, first, split_at(map, item->end, item_size));
    insert_copy(map, first, item, item_size);
}

void *range_map_find(const range_map *map, uint64_t address)
{
    size_t index = first_ending_after(map, address);
    return index < map->count && map->items[index]->start <= address ? map->items[index] : NULL;
}

void range_map_clear(range_map *map)
{
    remove_items(map, 0, map->count);
    free(map->items);
    *map = (range_map){0};
}
