#include "tracer/observers/stacks/address_space.h"

#include "base/clock.h"

#include <string.h>

#define MAX_AGE NS_PER_S
#define MAX_AGE_FOR_A_GUESS (50 * NS_PER_MS)

void address_space_forget_mappings(struct address_space *space)
{
    ARRAY_FOREACH (region, &space->regions)
        free((char *)region->mapping.path);
    space->regions.count = 0;
    space->read_at = 0;
}

void address_space_clear(struct address_space *space)
{
    address_space_forget_mappings(space);
    free(space->regions.items);
    *space = (struct address_space){0};
}

void address_space_begin_walk(struct address_space *space)
{
    space->walk++;
    space->read_in_walk = false;
    if (now_ns() - space->read_at > MAX_AGE)
        space->read_at = 0;
}

static uint64_t find_header(const struct maps *maps, const struct mapping *code)
{
    if (code->inode == 0)
        return strcmp(code->path, "[vdso]") == 0 ? code->start : 0;
    for (size_t left = code - maps->mappings.items + 1; left > 0; left--) {
        const struct mapping *mapping = &maps->mappings.items[left - 1];
        if (mapping->inode == code->inode && mapping->device == code->device &&
            mapping->offset == 0)
            return mapping->start;
    }
    return 0;
}

static int compare_with_region(const void *key, const void *element)
{
    uint64_t address = *(const uint64_t *)key;
    const struct mapping *mapping = &((const struct code_mapping *)element)->mapping;
    return (address >= mapping->end) - (address < mapping->start);
}

static struct code_mapping *region_at(const struct address_space *space, uint64_t address)
{
    if (space->regions.count == 0)
        return NULL;
    return bsearch(&address, space->regions.items, space->regions.count,
                   sizeof(struct code_mapping), compare_with_region);
}

static bool same_place_of_same_file(const struct mapping *left, const struct mapping *right)
{
    return left->start == right->start && left->offset == right->offset &&
           left->device == right->device && left->inode == right->inode;
}

static void read_regions(struct address_space *space, pid_t tid)
{
    struct maps maps = maps_read(tid);
    struct address_space before = {.regions = space->regions};
    memset(&space->regions, 0, sizeof space->regions);
    ARRAY_FOREACH (mapping, &maps.mappings) {
        if (!mapping->executable)
            continue;
        const struct code_mapping *known = region_at(&before, mapping->start);
        struct code_mapping region = {0};
        if (known && same_place_of_same_file(&known->mapping, mapping))
            region = *known;
        region.mapping = *mapping;
        region.mapping.path = copy_text(mapping->path);
        region.header = find_header(&maps, mapping);
        ARRAY_PUSH(&space->regions, region);
    }
    address_space_clear(&before);
    maps_free(&maps);
    space->read_at = space->regions.count > 0 ? now_ns() : 0;
    space->read_in_walk = true;
}

static bool resolve(struct address_space *space, struct modules *modules, pid_t tid,
                    struct code_mapping *region)
{
    struct image image;
    /* What is mapped there now may not be the file that an earlier reading named. */
    if (region->header && !space->read_in_walk)
        return false;
    if (region->header)
        region->fingerprint = image_fingerprint(tid, region->header);
    if (region->fingerprint && image_read(tid, region->header, &region->mapping, &image)) {
        region->module = module_of_image(modules, &image, &region->mapping, region->fingerprint);
        region->bias = image.bias;
        region->starts_at_segment = image.starts_at_segment;
    } else {
        if (!space->jit)
            space->jit = module_of_jit(modules, tid);
        region->module = space->jit;
        region->bias = 0;
    }
    return region->resolved = true;
}

static struct code_mapping *find_checked(struct address_space *space, struct modules *modules,
                                         pid_t tid, uint64_t address, bool *outdated)
{
    struct code_mapping *region = region_at(space, address);
    if (!region || region->checked_in_walk == space->walk)
        return region;
    if (region->fingerprint && image_fingerprint(tid, region->header) != region->fingerprint)
        region->resolved = false;
    *outdated = !region->resolved && !resolve(space, modules, tid, region);
    region->checked_in_walk = *outdated ? 0 : space->walk;
    return *outdated ? NULL : region;
}

static bool is_worth_reading_again(const struct address_space *space, uint64_t address, bool guess)
{
    if (guess || address == space->last_miss)
        return now_ns() - space->read_at > MAX_AGE_FOR_A_GUESS;
    return true;
}

const struct code_mapping *address_space_find(struct address_space *space, struct modules *modules,
                                              pid_t tid, uint64_t address, bool guess)
{
    bool outdated = space->read_at == 0;
    struct code_mapping *region =
        outdated ? NULL : find_checked(space, modules, tid, address, &outdated);
    if (region || space->read_in_walk ||
        !(outdated || is_worth_reading_again(space, address, guess)))
        return region;

    read_regions(space, tid);
    region = find_checked(space, modules, tid, address, &outdated);
    if (!region)
        space->last_miss = address;
    return region;
}
