#pragma once

#include "tracer/observers/stacks/module.h"
#include "tracer/observers/stacks/symbols.h"

/* The functions of the module, from the best source that is left. A label without a size gets a
 * size of 1. The tag is 1 for a local symbol, else 0. */
struct symbols *elf_symbols_load(const struct module *module);
