#include "tracer/observers/stacks/elf_symbols.h"

#include "tracer/observers/stacks/debug_file.h"
#include "tracer/observers/stacks/elf_file.h"

#include <elfutils/libdwfl.h>
#include <string.h>

static int find_given_elf(UNUSED Dwfl_Module *module, void **userdata, UNUSED const char *name,
                          UNUSED Dwarf_Addr base, UNUSED char **path, Elf **elf)
{
    *elf = *userdata;
    return -1;
}

/* libdw's standard search would ask a debuginfod server. */
static int find_no_debuginfo(UNUSED Dwfl_Module *module, UNUSED void **userdata,
                             UNUSED const char *name, UNUSED Dwarf_Addr base,
                             UNUSED const char *file, UNUSED const char *link,
                             UNUSED GElf_Word checksum, UNUSED char **path)
{
    return -1;
}

static void add_functions(struct symbols *symbols, Dwfl_Module *source, uint64_t bias)
{
    int count = dwfl_module_getsymtab(source);
    for (int i = 0; i < count; i++) {
        GElf_Sym symbol;
        GElf_Addr address;
        const char *name = dwfl_module_getsym_info(source, i, &symbol, &address, NULL, NULL, NULL);
        if (!name || symbol.st_shndx == SHN_UNDEF)
            continue;
        int type = GELF_ST_TYPE(symbol.st_info);
        if (type == STT_FUNC || type == STT_GNU_IFUNC || (type == STT_NOTYPE && symbol.st_size))
            symbols_add(symbols, address - bias, MAX(symbol.st_size, 1), name, strcspn(name, "@"),
                        GELF_ST_BIND(symbol.st_info) == STB_LOCAL);
    }
}

/* libdw picks among .symtab, .dynsym, the dynamic segment and compressed .gnu_debugdata. It is told
 * the real address because a copy from memory has relocated pointers in its dynamic segment. */
static void add_from_elf(struct symbols *symbols, const struct module *module, Elf *elf)
{
    static const Dwfl_Callbacks callbacks = {.find_elf = find_given_elf,
                                             .find_debuginfo = find_no_debuginfo};
    if (!elf)
        return;
    Dwfl *session = allocated(dwfl_begin(&callbacks));
    Dwfl_Module *source =
        allocated(dwfl_report_module(session, "", module->first_bias + module->start, UINT64_MAX));
    void **userdata;
    dwfl_module_info(source, &userdata, NULL, NULL, NULL, NULL, NULL, NULL);
    *userdata = elf;
    dwfl_report_end(session, NULL, NULL);
    add_functions(symbols, source, module->first_bias);
    dwfl_end(session);
}

struct symbols *elf_symbols_load(const struct module *module)
{
    struct symbols *symbols = symbols_new();
    AUTO_CLOSE int debug = debug_file_open(module);
    add_from_elf(symbols, module, elf_of_file(debug));
    if (symbols->list.count == 0) {
        AUTO_CLOSE int file = module_open(module);
        add_from_elf(symbols, module, file >= 0 ? elf_of_file(file) : elf_of_copy(&module->copy));
        go_symbols_add(symbols, file);
    }
    symbols_sort(symbols);
    return symbols;
}
