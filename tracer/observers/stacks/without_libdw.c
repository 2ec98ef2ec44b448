/* Without libdw, frames are library+offset, and only what libunwind-ptrace can read has CFI. */
#include "tracer/observers/stacks/debug_file.h"
#include "tracer/observers/stacks/elf_symbols.h"
#include "tracer/observers/stacks/step.h"

bool libdw_find(UNUSED const struct callee *callee, UNUSED struct cfi_entry *entry)
{
    return false;
}

bool libdw_step(UNUSED const struct callee *callee, UNUSED struct cfi_entry *entry,
                UNUSED struct registers *caller)
{
    return false;
}

void libdw_table_free(UNUSED struct libdw_table *table)
{
}

struct debug_file debug_file_find(UNUSED pid_t tid, UNUSED const struct module *module,
                                  UNUSED int file, UNUSED size_t max_copy)
{
    return (struct debug_file){.file.descriptor = -1};
}

struct symbols *elf_symbols_load(UNUSED const struct module *module)
{
    return symbols_new();
}
