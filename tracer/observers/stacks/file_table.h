/* Rules from the unwind tables in a module's file, by libdw. This serves what libunwind cannot
 * read: 32-bit code, static programs with no index, and aarch64 code with branch protection. */
#pragma once

#include "tracer/observers/stacks/module.h"
#include "tracer/observers/stacks/rule.h"

/* Always false without libdw. Keeps what it opens in module->file_table. */
bool file_table_find(struct module *module, const struct architecture *architecture,
                     uint64_t address, struct table_entry *entry);

void file_table_free(struct file_table *table);
