#pragma once

/* A C++ or Rust symbol as its source spells it, less parameters and hashes; any other as it is.
 * The caller frees it. */
char *demangle(const char *symbol);
