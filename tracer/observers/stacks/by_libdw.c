/* Steps with libdw where libunwind-ptrace cannot: in the vDSO, 32-bit code, static programs, files
 * from lld, files that are deleted or out of reach, and aarch64 code with branch protection. */
#include "tracer/observers/stacks/elf_file.h"
#include "tracer/observers/stacks/step.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

enum { MAX_EXPRESSION_DEPTH = 4 };

struct libdw_table {
    Elf *elf;
    Dwarf_CFI *cfi; /* NULL if the module has none */
};

void libdw_table_free(struct libdw_table *table)
{
    if (!table)
        return;
    dwarf_cfi_end(table->cfi);
    elf_end(table->elf);
    free(table);
}

/* libdw reads all that it needs from the file here. */
static Dwarf_CFI *cfi_of(struct module *module)
{
    if (!module->libdw_table) {
        AUTO_CLOSE int file = module_open(module);
        struct libdw_table *table = module->libdw_table = NEW(struct libdw_table);
        table->elf = file >= 0 ? elf_of_file(file) : elf_of_copy(&module->copy);
        table->cfi = dwarf_getcfi_elf(table->elf);
        elf_cntl(table->elf, ELF_C_FDDONE);
    }
    return module->libdw_table->cfi;
}

/* libdw gives the extent of a row but not of its function, so look that up in .eh_frame_hdr. */
static bool find_function(const struct callee *callee, struct cfi_entry *entry)
{
    uint64_t index = callee->code->module->eh_frame_hdr, loaded = callee->code->bias + index;
    struct eh_frame_hdr header = {0};
    struct eh_frame_hdr_entry found = {0}, candidate;
    uint32_t fde[4]; /* length, CIE, start and size */
    pages_read(callee->pages, loaded, &header, sizeof header);
    for (size_t low = 0, high = header.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (!pages_read(callee->pages, loaded + sizeof header + middle * sizeof candidate,
                        &candidate, sizeof candidate))
            return false;
        if (index + candidate.start <= entry->address) {
            found = candidate;
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    if (!found.fde || !pages_read(callee->pages, loaded + found.fde, fde, sizeof fde))
        return false;
    entry->start = index + found.start;
    entry->end = entry->start + fde[3];
    return entry->address < entry->end;
}

static Dwarf_Frame *row_of(const struct callee *callee, struct cfi_entry *entry)
{
    Dwarf_Frame *row;
    if (!entry->libdw_row &&
        dwarf_cfi_addrframe(cfi_of(callee->code->module), entry->address, &row) == 0)
        entry->libdw_row = row;
    return entry->libdw_row;
}

bool libdw_find(const struct callee *callee, struct cfi_entry *entry)
{
    return (!callee->code->module->eh_frame_hdr || find_function(callee, entry)) &&
           dwarf_frame_info(row_of(callee, entry), NULL, NULL, &entry->signal_frame) >= 0;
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
