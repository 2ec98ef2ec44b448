#pragma once

#include "tracer/observers/stacks/module.h"
#include "tracer/observers/stacks/symbols.h"

/* The functions of the module, from its debug file, its own file or its memory. A symbol without a
 * size gets a size of 1. The tag is 1 for a local symbol, else 0. */
struct symbols *elf_symbols_load(const struct module *module);

/* Adds the functions in the table that Go 1.18 and later keep even in a stripped program, unless
 * SYMBOLS has them already. FILE may be -1. */
void go_symbols_add(struct symbols *symbols, int file);
