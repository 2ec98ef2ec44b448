/* Which module a process has at an address. Mappings can change without a call that lattrace sees,
 * so each is checked against the tracee's memory once in each walk of a stack. */
#pragma once

#include "tracer/observers/stacks/module.h"
#include "tracer/os/range_map.h"

struct code_mapping {
    struct mapping mapping;
    uint64_t header;       /* where its file's first bytes are mapped, or 0 */
    bool resolved;         /* the next four are set */
    struct module *module; /* NULL if there are too many */
    uint64_t bias;
    bool starts_at_segment;
    uint64_t fingerprint;
    uint64_t checked_in_walk;
};

/* All zeros to begin with. */
struct address_space {
    range_map code; /* of struct code_mapping */
    struct module *jit;
    int64_t read_at; /* when /proc/PID/maps was read; 0 if it must be read again */
    uint64_t last_miss;
    uint64_t walk; /* counts walks */
    bool read_in_walk;
    struct likely_pages likely_pages;
};

/* Back to all zeros, as after an exec. */
void address_space_clear(struct address_space *space);

void address_space_forget_mappings(struct address_space *space);

void address_space_begin_walk(struct address_space *space);

/* NULL if there is no code at ADDRESS, or if pages->late. A miss makes it read the mappings again,
 * though not as often if ADDRESS is only a GUESS. The result lasts until the next call. */
const struct code_mapping *address_space_find(struct address_space *space, struct modules *modules,
                                              struct pages *pages, uint64_t address, bool guess);
