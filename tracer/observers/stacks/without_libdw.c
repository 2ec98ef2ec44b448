/* Without libdw, frames are library+offset and only native code with an index is unwound. */
#include "tracer/observers/stacks/debug_file.h"
#include "tracer/observers/stacks/elf_symbols.h"
#include "tracer/observers/stacks/file_table.h"

bool file_table_find(UNUSED struct module *module, UNUSED const struct architecture *architecture,
                     UNUSED uint64_t address, UNUSED struct table_entry *entry)
{
    return false;
}

void file_table_free(UNUSED struct file_table *table)
{
}

struct debug_file debug_file_find(UNUSED pid_t tid, UNUSED const struct module *module)
{
    return (struct debug_file){.descriptor = -1};
}

struct symbols *elf_symbols_load(UNUSED const struct module *module)
{
    return symbols_new();
}
