#include "tracer/observers/stacks/elf_file.h"
#include "tracer/observers/stacks/elf_symbols.h"

#include <gelf.h>
#include <string.h>

/* The start of .gopclntab in a 64-bit program. Offsets count from here. */
struct go_header {
    uint32_t magic;
    uint8_t unused[3];
    uint8_t pointer_size;
    uint64_t function_count;
    uint64_t file_count;
    uint64_t text_start;
    uint64_t names;
    uint64_t other_tables[3];
    uint64_t functions; /* a struct go_entry each, and one for the end of the last */
};

struct go_entry {
    uint32_t start;  /* from text_start */
    uint32_t record; /* from functions */
};

struct go_record {
    uint32_t start;
    uint32_t name; /* from names */
};

static bool copy_out(const Elf_Data *table, uint64_t offset, void *result, size_t size)
{
    if (offset > table->d_size || size > table->d_size - offset)
        return false;
    memcpy(result, (const char *)table->d_buf + offset, size);
    return true;
}

static void add_from_table(struct symbols *symbols, const Elf_Data *table)
{
    const uint32_t go_1_18 = 0xfffffff0;
    const uint32_t go_1_20 = 0xfffffff1;
    struct go_header header;
    if (!copy_out(table, 0, &header, sizeof header) || header.pointer_size != 8 ||
        (header.magic != go_1_18 && header.magic != go_1_20) || header.text_start == 0 ||
        symbols->list.count >= header.function_count)
        return;

    for (uint64_t i = 0; i < header.function_count; i++) {
        struct go_entry pair[2];
        struct go_record record;
        if (!copy_out(table, header.functions + i * sizeof pair[0], pair, sizeof pair) ||
            !copy_out(table, header.functions + pair[0].record, &record, sizeof record) ||
            record.start != pair[0].start || header.names + record.name >= table->d_size)
            return;
        size_t offset = header.names + record.name;
        const char *name = (const char *)table->d_buf + offset;
        symbols_add(symbols, header.text_start + record.start, pair[1].start - record.start, name,
                    strnlen(name, table->d_size - offset), 0);
    }
}

static const Elf_Data *find_table(Elf *elf)
{
    size_t names;
    if (elf_getshdrstrndx(elf, &names) != 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        if (name &&
            (strcmp(name, ".gopclntab") == 0 || strcmp(name, ".data.rel.ro.gopclntab") == 0))
            return elf_rawdata(section, NULL);
    }
    return NULL;
}

void go_symbols_add(struct symbols *symbols, int file)
{
    Elf *elf = elf_of_file(file);
    const Elf_Data *table = find_table(elf);
    if (table && table->d_buf)
        add_from_table(symbols, table);
    elf_end(elf);
}
