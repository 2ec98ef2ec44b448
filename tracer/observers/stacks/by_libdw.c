/* Steps with libdw where libunwind-ptrace cannot: in the vDSO, 32-bit code, static programs, files
 * from lld, files that are deleted or out of reach, and aarch64 code with branch protection. */
#include "tracer/observers/stacks/elf_file.h"
#include "tracer/observers/stacks/step.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>
#include <string.h>

enum { MAX_EXPRESSION_DEPTH = 4 };

struct function {
    uint64_t start, end;
};

struct libdw_table {
    Elf *elf;
    ARRAY_OF(struct function) functions; /* by address; empty if there is no index */
    Dwarf_CFI *cfi;                      /* NULL if the module has none */
};

void libdw_table_free(struct libdw_table *table)
{
    if (!table)
        return;
    dwarf_cfi_end(table->cfi);
    elf_end(table->elf);
    free(table->functions.items);
    free(table);
}

static bool find_segment(Elf *elf, uint32_t type, uint64_t address, GElf_Phdr *segment)
{
    for (int i = 0; gelf_getphdr(elf, i, segment); i++) {
        if (segment->p_type == type && (!address || address - segment->p_vaddr < segment->p_filesz))
            return true;
    }
    return false;
}

/* libdw gives the extent of a row but not of its function, so take that from .eh_frame_hdr. */
static void list_functions(struct libdw_table *table, Elf *elf)
{
    GElf_Phdr index, loaded;
    struct eh_frame_hdr header;
    const Elf_Data *entries, *frames;
    if (!find_segment(elf, PT_GNU_EH_FRAME, 0, &index) || index.p_filesz < sizeof header ||
        !(entries = elf_getdata_rawchunk(elf, (int64_t)index.p_offset, index.p_filesz, ELF_T_BYTE)))
        return;
    memcpy(&header, entries->d_buf, sizeof header);
    uint64_t start = eh_frame_address(index.p_vaddr, &header);
    if (!has_usual_format(&header) || !find_segment(elf, PT_LOAD, start, &loaded))
        return;
    uint64_t skipped = start - loaded.p_vaddr;
    frames = elf_getdata_rawchunk(elf, (int64_t)(loaded.p_offset + skipped),
                                  loaded.p_filesz - skipped, ELF_T_BYTE);
    struct eh_frame_hdr_entry entry;
    uint32_t fde[4]; /* length, CIE, start and size */
    size_t count = MIN(header.count, (entries->d_size - sizeof header) / sizeof entry);
    for (size_t i = 0; frames && frames->d_size >= sizeof fde && i < count; i++) {
        memcpy(&entry, (char *)entries->d_buf + sizeof header + i * sizeof entry, sizeof entry);
        uint64_t offset = index.p_vaddr + entry.fde - start, function = index.p_vaddr + entry.start;
        if (offset > frames->d_size - sizeof fde)
            continue;
        memcpy(fde, (char *)frames->d_buf + offset, sizeof fde);
        ARRAY_PUSH(&table->functions, (struct function){function, function + fde[3]});
    }
}

/* libdw reads all that it needs from the file here. */
static void load_table(struct module *module)
{
    AUTO_CLOSE int file = module_open(module);
    struct libdw_table *table = module->libdw_table = NEW(struct libdw_table);
    Elf *for_index = file >= 0 ? elf_of_file(file) : elf_of_copy(&module->copy);
    list_functions(table, for_index);
    elf_end(for_index);
    table->elf = file >= 0 ? elf_of_file(file) : elf_of_copy(&module->copy);
    table->cfi = dwarf_getcfi_elf(table->elf);
    elf_cntl(table->elf, ELF_C_FDDONE);
}

static const struct libdw_table *table_of(const struct callee *callee)
{
    struct module *module = callee->code->module;
    if (module_run_once(module, &module->libdw_task, load_table))
        return module->libdw_table;
    callee->pages->late = true;
    return NULL;
}

static int compare_function(const void *key, const void *element)
{
    uint64_t address = *(const uint64_t *)key;
    const struct function *function = element;
    return address < function->start ? -1 : address >= function->end;
}

static Dwarf_Frame *row_of(const struct callee *callee, struct cfi_entry *entry)
{
    Dwarf_Frame *row;
    const struct libdw_table *table = entry->libdw_row ? NULL : table_of(callee);
    if (table && dwarf_cfi_addrframe(table->cfi, entry->address, &row) == 0)
        entry->libdw_row = row;
    return entry->libdw_row;
}

bool libdw_find(const struct callee *callee, struct cfi_entry *entry)
{
    const struct libdw_table *table = table_of(callee);
    if (table && table->functions.count > 0) {
        const struct function *function =
            bsearch(&entry->address, table->functions.items, table->functions.count,
                    sizeof *function, compare_function);
        if (!function)
            return false;
        entry->start = function->start;
        entry->end = function->end;
    }
    return dwarf_frame_info(row_of(callee, entry), NULL, NULL, &entry->signal_frame) >= 0;
}

static bool read_register(const struct callee *callee, uint64_t number, uint64_t offset,
                          uint64_t *value)
{
    enum slot slot = slot_of_dwarf_number(callee->registers.architecture, number);
    if (slot != SLOT_COUNT)
        *value = callee->registers.values[slot] + offset;
    return slot != SLOT_COUNT;
}

/* Only the entry that a linker writes for a PLT needs these. */
static bool combine(uint8_t operation, uint64_t *left, uint64_t right)
{
    if (operation == DW_OP_plus)
        *left += right;
    else if (operation == DW_OP_and)
        *left &= right;
    else if (operation == DW_OP_ge)
        *left = *left >= right;
    else if (operation == DW_OP_shl && right < 64)
        *left <<= right;
    else
        return false;
    return true;
}

/* Knows the operations that compilers, linkers and the C library use in unwind tables. */
static bool evaluate(const struct callee *callee, uint64_t cfa, const Dwarf_Op *operations,
                     size_t count, uint64_t *result)
{
    uint64_t stack[MAX_EXPRESSION_DEPTH + 2] = {0}, *top = stack;
    bool valid = count > 0;
    for (const Dwarf_Op *op = operations; valid && op < operations + count; op++) {
        if (op->atom == DW_OP_call_frame_cfa)
            *++top = cfa;
        else if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
            *++top = op->atom - DW_OP_lit0;
        else if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
            valid = read_register(callee, op->atom - DW_OP_breg0, op->number, ++top);
        else if (op->atom == DW_OP_bregx || op->atom == DW_OP_regx)
            valid =
                read_register(callee, op->number, op->atom == DW_OP_bregx ? op->number2 : 0, ++top);
        else if (op->atom == DW_OP_plus_uconst)
            *top += op->number;
        else if (op->atom == DW_OP_deref)
            valid = read_stack_word(callee, *top, top);
        else if (op->atom != DW_OP_stack_value)
            valid = top-- > stack + 1 && combine(op->atom, top, top[1]);
        valid = valid && top <= stack + MAX_EXPRESSION_DEPTH;
    }
    *result = *top;
    return valid;
}

/* Leaves *VALUE as it is on failure. */
static bool recover(const struct callee *callee, Dwarf_Frame *row, uint64_t cfa, int number,
                    uint64_t *value)
{
    Dwarf_Op storage[3], *operations;
    size_t count;
    uint64_t result;
    if (dwarf_frame_register(row, number, storage, &operations, &count) != 0)
        return false;
    if (count == 0) /* NULL means that the register has the same value, else it is undefined */
        return !operations && read_register(callee, number, 0, value);
    if (!evaluate(callee, cfa, operations, count, &result))
        return false;
    uint8_t last = operations[count - 1].atom;
    if (last != DW_OP_stack_value && last != DW_OP_regx)
        return read_stack_word(callee, result, value);
    *value = result;
    return true;
}

bool libdw_step(const struct callee *callee, struct cfi_entry *entry, struct registers *caller)
{
    Dwarf_Frame *row = row_of(callee, entry);
    Dwarf_Op *operations;
    size_t count;
    uint64_t cfa;
    if (dwarf_frame_cfa(row, &operations, &count) != 0 ||
        !evaluate(callee, 0, operations, count, &cfa))
        return false;
    caller->values[SLOT_SP] = cfa;
    for (enum slot slot = entry->signal_frame ? SLOT_SP : SLOT_FP; slot < SLOT_COUNT; slot++)
        recover(callee, row, cfa, caller->architecture->dwarf_numbers[slot], &caller->values[slot]);
    return recover(callee, row, cfa, dwarf_frame_info(row, NULL, NULL, NULL),
                   &caller->values[SLOT_IP]);
}
