#include "base/lookup.h"

#include "base/memory.h"

#include <string.h>

uint64_t hash_bytes(const void *bytes, size_t size, uint64_t seed)
{
    for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
        uint64_t word = 0;
        if (size - done >= sizeof word)
            memcpy(&word, (const char *)bytes + done, sizeof word);
        else
            memcpy(&word, (const char *)bytes + done, size - done);
        seed = (seed ^ word) * UINT64_C(0x9e3779b97f4a7c15);
        seed ^= seed >> 32;
    }
    return seed;
}

static size_t hash_id(const void *entry, size_t bucket_count)
{
    return *(const uint64_t *)entry % bucket_count;
}

static bool same_id(const void *left, const void *right)
{
    return *(const uint64_t *)left == *(const uint64_t *)right;
}

static size_t hash_name(const void *entry, size_t bucket_count)
{
    const char *name = *(const char *const *)entry;
    return hash_bytes(name, strlen(name), 0) % bucket_count;
}

static bool same_name(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right) == 0;
}

Hash_table *lookup_by_id_new(Hash_data_freer free_entry)
{
    return allocated(hash_initialize(0, NULL, hash_id, same_id, free_entry));
}

void *lookup_id(const Hash_table *table, uint64_t id)
{
    return hash_lookup(table, &id);
}

Hash_table *lookup_by_name_new(Hash_data_freer free_entry)
{
    return allocated(hash_initialize(0, NULL, hash_name, same_name, free_entry));
}

void *lookup_name(const Hash_table *table, const char *name)
{
    return hash_lookup(table, &name);
}

void *lookup_add(Hash_table *table, const void *entry)
{
    return allocated(hash_insert(table, entry));
}
