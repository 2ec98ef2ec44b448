/* Interns frames and stacks, in bounded memory, for the engine's thread. Other threads name the
 * frames meanwhile, under a lock that the engine's thread never takes. */
#pragma once

#include "base/event.h"
#include "tracer/observers/stacks/module.h"

enum { MAX_STACK_DEPTH = 256 };

struct store;

struct store *store_new(struct modules *modules);
void store_free(struct store *store);

/* The frame of the function from START to END that holds ADDRESS, all in the module's own
 * addresses. START and END equal ADDRESS if they are not known. */
const struct frame *store_frame(struct store *store, struct module *module, uint64_t address,
                                uint64_t start, uint64_t end);

/* A frame that stands for something other than user code. */
const struct frame *store_label(struct store *store, const char *library, const char *function);

/* When memory runs short, a new stack keeps only its innermost frames and a label that says so. */
const struct stack *store_stack(struct store *store, const struct frame *const *frames,
                                size_t depth);

/* Unique to an address in a module. */
static inline uint64_t location_key(const struct module *module, uint64_t address)
{
    return address ^ ((uint64_t)module->number << 48);
}
