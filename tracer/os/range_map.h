/* Mappings by address, each with whatever its user keeps about it. An item is any struct whose
 * first member is a struct mapping. The map owns the items and their paths. All zeros is an empty
 * map. */
#pragma once

#include "tracer/os/maps.h"

typedef ARRAY_OF(struct mapping *) range_map;

/* Adds a copy of ITEM in place of whatever it overlaps, as mmap with MAP_FIXED does. */
void range_map_put(range_map *map, const struct mapping *item, size_t item_size);
/* NULL if there is no item at ADDRESS. */
void *range_map_find(const range_map *map, uint64_t address);
void range_map_clear(range_map *map);
