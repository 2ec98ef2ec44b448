/* Which module a process has at an address. Mappings can change without a call that lattrace sees,
 * so each is checked against the tracee's memory before a walk relies on it. */
#pragma once

#include "tracer/observers/stacks/module.h"

struct code_mapping {
    struct mapping mapping;
    uint64_t header; /* where its file's first bytes are mapped, or 0 */
    bool resolved;
    struct module *module; /* NULL if there are too many */
    uint64_t bias;
    bool starts_at_segment;
    uint64_t fingerprint;
    uint64_t checked_in_walk;
};

/* All zeros to begin with. */
struct address_space {
    ARRAY_OF(struct code_mapping) regions; /* the executable ones, by address */
    struct module *jit;
    int64_t read_at; /* 0: the regions are not to be trusted */
    uint64_t last_miss;
    uint64_t walk;
    bool read_in_walk;
};

/* Back to all zeros, as after an exec. */
void address_space_clear(struct address_space *space);

void address_space_forget_mappings(struct address_space *space);

void address_space_begin_walk(struct address_space *space);

/* NULL if there is no code at ADDRESS. A miss makes it read the mappings again, less readily if
 * ADDRESS is only a GUESS. The region lasts until the next call. */
const struct code_mapping *address_space_find(struct address_space *space, struct modules *modules,
                                              pid_t tid, uint64_t address, bool guess);
