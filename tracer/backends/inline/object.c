#include "tracer/backends/inline/object.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>
#include <string.h>
#include <unistd.h>

struct boundary {
    uint64_t address;
    /* 1 at a start, -1 at an end */
    int symbols, unwind_entries;
};

typedef ARRAY_OF(struct boundary) boundary_list;

static void add_function(struct object *object, boundary_list *boundaries, uint64_t start,
                         uint64_t size, bool can_unwind)
{
    ARRAY_PUSH(&object->entries, start);
    ARRAY_PUSH(boundaries, (struct boundary){start, !can_unwind, can_unwind});
    ARRAY_PUSH(boundaries, (struct boundary){start + size, -!can_unwind, -can_unwind});
}

static void read_symbols(struct object *object, boundary_list *boundaries, Elf_Data *data)
{
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
        int type = GELF_ST_TYPE(symbol.st_info);
        if ((type == STT_FUNC || type == STT_GNU_IFUNC) && symbol.st_shndx != SHN_UNDEF)
            add_function(object, boundaries, symbol.st_value, symbol.st_size, false);
    }
}

/* A signal trampoline's entry, whose augmentation ends in S, starts a byte early on purpose. */
static bool describes_plain_functions(const Dwarf_CIE *cie)
{
    size_t length = strlen(cie->augmentation);
    return length > 0 && cie->augmentation[length - 1] == 'R' && cie->augmentation_data_size > 0 &&
           cie->augmentation_data[cie->augmentation_data_size - 1] ==
               (DW_EH_PE_pcrel | DW_EH_PE_sdata4);
}

static void read_unwind_table(struct object *object, boundary_list *boundaries, Elf_Data *data,
                              uint64_t address)
{
    const unsigned char *ident = (const unsigned char *)elf_getident(object->elf, NULL);
    Dwarf_CFI_Entry entry, cie;
    Dwarf_Off next, after_cie;
    for (Dwarf_Off at = 0; dwarf_next_cfi(ident, data, true, at, &next, &entry) == 0; at = next) {
        int32_t range[2];
        if (dwarf_cfi_cie_p(&entry) || entry.fde.start + sizeof range > entry.fde.end ||
            dwarf_next_cfi(ident, data, true, entry.fde.CIE_pointer, &after_cie, &cie) != 0 ||
            !dwarf_cfi_cie_p(&cie) || !describes_plain_functions(&cie.cie))
            continue;
        memcpy(range, entry.fde.start, sizeof range);
        uint64_t here = address + (entry.fde.start - (const uint8_t *)data->d_buf);
        add_function(object, boundaries, here + range[0], (uint32_t)range[1], true);
    }
}

static bool has_text_relocations(Elf_Data *dynamic)
{
    GElf_Dyn tag;
    for (int i = 0; gelf_getdyn(dynamic, i, &tag); i++)
        if (tag.d_tag == DT_TEXTREL || (tag.d_tag == DT_FLAGS && tag.d_un.d_val & DF_TEXTREL))
            return true;
    return false;
}

static bool is_go_section(const char *name)
{
    return strstr(name, ".gopclntab") || strcmp(name, ".go.buildinfo") == 0 ||
           strcmp(name, ".note.go.buildid") == 0;
}

static void read_section(struct object *object, boundary_list *boundaries, Elf_Scn *section,
                         const GElf_Ehdr *file)
{
    GElf_Shdr header;
    Elf_Data *data = elf_getdata(section, NULL);
    if (!gelf_getshdr(section, &header) || !data || !data->d_buf)
        return;
    const char *name = elf_strptr(object->elf, file->e_shstrndx, header.sh_name);

    if (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM)
        read_symbols(object, boundaries, data);
    else if (header.sh_type == SHT_DYNAMIC)
        object->has_text_relocations = has_text_relocations(data);
    else if (name && strcmp(name, ".eh_frame") == 0)
        read_unwind_table(object, boundaries, data, header.sh_addr);
    else if (name && is_go_section(name))
        object->fallback_reason = "is Go, whose stacks are small and move";
    else if (header.sh_flags & SHF_ALLOC && header.sh_addr + data->d_size > header.sh_addr)
        ARRAY_PUSH(&object->sections, (struct section){
                                          .start = header.sh_addr,
                                          .end = header.sh_addr + data->d_size,
                                          .bytes = data->d_buf,
                                          .executable = header.sh_flags & SHF_EXECINSTR,
                                          .may_hold_pointers = file->e_type == ET_EXEC ||
                                                               header.sh_flags & SHF_WRITE ||
                                                               header.sh_type == SHT_RELA,
                                      });
}

static int compare_boundaries(const void *left, const void *right)
{
    const struct boundary *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

static void split_into_ranges(struct object *object, boundary_list *boundaries)
{
    ARRAY_FOREACH (section, &object->sections) {
        ARRAY_PUSH(boundaries, (struct boundary){.address = section->start});
        ARRAY_PUSH(boundaries, (struct boundary){.address = section->end});
    }
    if (boundaries->count == 0)
        return;
    qsort(boundaries->items, boundaries->count, sizeof boundaries->items[0], compare_boundaries);

    int symbols = 0, unwind_entries = 0;
    for (size_t i = 0; i + 1 < boundaries->count; i++) {
        uint64_t start = boundaries->items[i].address, end = boundaries->items[i + 1].address;
        symbols += boundaries->items[i].symbols;
        unwind_entries += boundaries->items[i].unwind_entries;
        const struct section *section = start < end ? object_section(object, start) : NULL;
        if (section && section->executable)
            ARRAY_PUSH(&object->ranges,
                       (struct code_range){start, end, section->bytes + (start - section->start),
                                           symbols + unwind_entries > 0, unwind_entries > 0});
    }
}

static void add_segment(struct object *object, const GElf_Phdr *header)
{
    struct segment segment = {header->p_vaddr, header->p_offset, header->p_memsz, {0}};
    size_t size = 0, tail = roundup(segment.offset + segment.size, getpagesize()) - CAVE_SIZE;
    const char *image = elf_rawfile(object->elf, &size);
    if (tail < size)
        memcpy(segment.page_tail, image + tail, MIN(size - tail, CAVE_SIZE));
    ARRAY_PUSH(&object->segments, segment);
}

struct object object_read(Elf *elf)
{
    struct object object = {.elf = elf};
    GElf_Ehdr file;
    if (!elf || !gelf_getehdr(elf, &file))
        return object;
    if (file.e_ident[EI_CLASS] != ELFCLASS64) {
        object.fallback_reason = "is 32-bit code";
        return object;
    }

    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X)
            add_segment(&object, &segment);
    boundary_list boundaries = {0};
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        read_section(&object, &boundaries, section, &file);
    split_into_ranges(&object, &boundaries);
    free(boundaries.items);
    if (object.sections.count == 0 && object.segments.count > 0)
        object.fallback_reason = "has no section headers to find its code by";
    return object;
}

void object_free(struct object *object)
{
    free(object->ranges.items);
    free(object->entries.items);
    free(object->sections.items);
    free(object->segments.items);
    elf_end(object->elf);
}

const struct section *object_section(const struct object *object, uint64_t address)
{
    ARRAY_FOREACH (section, &object->sections)
        if (section->start <= address && address < section->end)
            return section;
    return NULL;
}
