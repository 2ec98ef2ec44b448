/* Rules from the unwind tables in a tracee's own memory, by libunwind. They need no file. */
#pragma once

#include "tracer/observers/stacks/rule.h"

struct table_reader;

struct table_reader *table_reader_new(void);
void table_reader_free(struct table_reader *reader);

/* For native code that is loaded BIAS above its own addresses, in which INDEX (its .eh_frame_hdr,
 * or 0) and ADDRESS are given. */
bool loaded_table_find(struct table_reader *reader, struct pages *pages, uint64_t bias,
                       uint64_t index, uint64_t address, struct table_entry *entry);
