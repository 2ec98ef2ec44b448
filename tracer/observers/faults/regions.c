#include "tracer/observers/faults/regions.h"

#include <string.h>

char *name_backing(const char *path)
{
    if (!path[0] || strcmp(path, "//anon") == 0 || strncmp(path, "[anon:", strlen("[anon:")) == 0)
        return copy_text("[anonymous]");
    if (strcmp(path, "/dev/zero" DELETED_SUFFIX) == 0)
        return copy_text("[shared anonymous]");
    return path_without_deleted(path);
}

void regions_add(range_map *regions, struct mapping mapping, int64_t mapped_ns)
{
    AUTO_FREE char *name = name_backing(mapping.path);
    struct mapped_region region = {mapping, mapped_ns};
    region.mapping.path = name;
    range_map_put(regions, &region.mapping, sizeof region);
}

void regions_replace(range_map *regions, const struct maps *maps, int64_t read_ns)
{
    range_map fresh = {0};
    ARRAY_FOREACH (listed, &maps->mappings) {
        struct mapping mapping = *listed;
        /* perf and /proc spell the path of a file in a chroot differently. */
        const struct mapping *known = range_map_find(regions, mapping.start);
        if (known && known->inode && known->inode == mapping.inode)
            mapping.path = known->path;
        regions_add(&fresh, mapping, 0);
    }
    ARRAY_FOREACH (item, regions) {
        if (((const struct mapped_region *)*item)->mapped_ns >= read_ns)
            range_map_put(&fresh, *item, sizeof(struct mapped_region));
    }
    range_map_clear(regions);
    *regions = fresh;
}
