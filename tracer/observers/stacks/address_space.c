#include "tracer/observers/stacks/address_space.h"

#include "base/clock.h"
#include "tracer/os/worker.h"

#include <errno.h>
#include <string.h>

#define MAX_AGE NS_PER_S
#define MAX_AGE_FOR_A_GUESS (50 * NS_PER_MS)

void address_space_forget_mappings(struct address_space *space)
{
    range_map_clear(&space->code);
    space->read_at = 0;
}

void address_space_clear(struct address_space *space)
{
    range_map_clear(&space->code);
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

static bool is_same_mapping(const struct mapping *left, const struct mapping *right)
{
    return left->start == right->start && left->offset == right->offset &&
           left->device == right->device && left->inode == right->inode;
}

static void read_mappings(struct address_space *space, struct pages *pages)
{
    struct maps maps = maps_read(pages->tid);
    pages->late |= !maps.text && errno == ETIMEDOUT;
    range_map fresh = {0};
    ARRAY_FOREACH (mapping, &maps.mappings) {
        if (!mapping->executable)
            continue;
        const struct code_mapping *known = range_map_find(&space->code, mapping->start);
        struct code_mapping code = {0};
        if (known && is_same_mapping(&known->mapping, mapping))
            code = *known;
        code.mapping = *mapping;
        code.header = find_header(&maps, mapping);
        range_map_put(&fresh, &code.mapping, sizeof code);
    }
    range_map_clear(&space->code);
    space->code = fresh;
    maps_free(&maps);
    space->read_at = fresh.count > 0 ? now_ns() : 0;
    space->read_in_walk = true;
}

struct image_query {
    uint64_t header;
    struct mapping mapping; /* without its path */
    bool is_elf;
    struct image image;
    struct build_id build_id;
};

static void read_image(void *data)
{
    struct image_query *query = data;
    query->is_elf = image_read(query->image.tid, query->header, &query->mapping, &query->image);
    if (query->is_elf)
        query->build_id = image_build_id(&query->image);
}

static bool resolve(struct address_space *space, struct modules *modules, struct pages *pages,
                    struct code_mapping *code, uint64_t fingerprint)
{
    struct image_query query = {code->header, code->mapping, .image.tid = pages->tid};
    /* An earlier reading of the maps may name a file that is no longer the one mapped here. */
    if (code->header && !space->read_in_walk)
        return false;
    if (fingerprint &&
        !run_on_copy(pages->tid, RESOURCE_MEMORY, read_image, &query, sizeof query)) {
        pages->late = true;
        return false;
    }
    code->fingerprint = fingerprint;
    if (query.is_elf) {
        code->module =
            module_of_image(modules, &query.image, &query.build_id, &code->mapping, fingerprint);
        code->bias = query.image.bias;
        code->starts_at_segment = query.image.starts_at_segment;
    } else {
        if (!space->jit)
            space->jit = module_of_jit(modules);
        code->module = space->jit;
        code->bias = 0;
    }
    return code->resolved = true;
}

static struct code_mapping *find_checked(struct address_space *space, struct modules *modules,
                                         struct pages *pages, uint64_t address, bool *outdated)
{
    struct code_mapping *code = range_map_find(&space->code, address);
    if (!code || code->checked_in_walk == space->walk)
        return code;
    uint64_t fingerprint = code->header ? image_fingerprint(pages, code->header) : 0;
    if (pages->late)
        return NULL;
    code->resolved &= fingerprint == code->fingerprint;
    *outdated = !code->resolved && !resolve(space, modules, pages, code, fingerprint);
    if (*outdated)
        return NULL;
    code->checked_in_walk = space->walk;
    if (code->module)
        module_find_files(code->module, pages->tid, code->header, &code->mapping);
    return code;
}

static bool is_worth_reading_again(const struct address_space *space, uint64_t address, bool guess)
{
    if (guess || address == space->last_miss)
        return now_ns() - space->read_at > MAX_AGE_FOR_A_GUESS;
    return true;
}

const struct code_mapping *address_space_find(struct address_space *space, struct modules *modules,
                                              struct pages *pages, uint64_t address, bool guess)
{
    bool outdated = space->read_at == 0;
    struct code_mapping *code =
        outdated ? NULL : find_checked(space, modules, pages, address, &outdated);
    if (code || pages->late || space->read_in_walk ||
        !(outdated || is_worth_reading_again(space, address, guess)))
        return code;

    read_mappings(space, pages);
    code = find_checked(space, modules, pages, address, &outdated);
    if (!code)
        space->last_miss = address;
    return code;
}
