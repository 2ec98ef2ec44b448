/* gnulib hash tables for the two common keys. The key is an entry's first member. */
#pragma once

#include <hash.h>
#include <stdint.h>

/* Entries begin with a uint64_t. FREE_ENTRY may be NULL. */
Hash_table *lookup_by_id_new(Hash_data_freer free_entry);
void *lookup_id(const Hash_table *table, uint64_t id);

/* Entries begin with a pointer to a string. */
Hash_table *lookup_by_name_new(Hash_data_freer free_entry);
void *lookup_name(const Hash_table *table, const char *name);

/* For any gnulib table. Returns ENTRY, or the equal one that was there. */
void *lookup_add(Hash_table *table, const void *entry);

/* Start with SEED 0, and pass the result on to hash a further part. */
uint64_t hash_bytes(const void *bytes, size_t size, uint64_t seed);
