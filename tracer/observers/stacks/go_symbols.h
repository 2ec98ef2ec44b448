#pragma once

#include "tracer/observers/stacks/symbols.h"

/* Adds the functions in the table that Go 1.18 and later keep even in a stripped program, unless
 * SYMBOLS has them already. FILE may be -1. */
void go_symbols_add(struct symbols *symbols, int file);
