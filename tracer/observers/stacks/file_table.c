#include "tracer/observers/stacks/file_table.h"

#include "tracer/observers/stacks/elf_file.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

struct file_table {
    Elf *elf;
    Dwarf_CFI *frames; /* NULL if it has none */
};

struct evaluation {
    const struct architecture *architecture;
    struct formula frame_address;
};

static struct formula register_plus(const struct evaluation *evaluation, uint64_t number,
                                    uint64_t offset)
{
    enum slot slot = slot_of_dwarf_number(evaluation->architecture, number);
    return formula_plus(formula_of_slot(slot), (int64_t)offset);
}

/* Knows the operations that compilers and the C library use in unwind tables. */
static struct formula evaluate(const struct evaluation *evaluation, const Dwarf_Op *operations,
                               size_t count)
{
    struct formula result = formula_of_slot(SLOT_COUNT);
    for (const Dwarf_Op *step = operations; step < operations + count; step++) {
        if (step->atom == DW_OP_call_frame_cfa)
            result = evaluation->frame_address;
        else if (step->atom >= DW_OP_breg0 && step->atom <= DW_OP_breg31)
            result = register_plus(evaluation, step->atom - DW_OP_breg0, step->number);
        else if (step->atom == DW_OP_bregx)
            result = register_plus(evaluation, step->number, step->number2);
        else if (step->atom == DW_OP_regx)
            result = register_plus(evaluation, step->number, 0);
        else if (step->atom == DW_OP_plus_uconst)
            result = formula_plus(result, (int64_t)step->number);
        else if (step->atom == DW_OP_deref)
            result = formula_load(result);
        else if (step->atom != DW_OP_stack_value)
            return formula_of_slot(SLOT_COUNT);
    }
    return result;
}

static struct formula caller_register(const struct evaluation *evaluation, Dwarf_Frame *frame,
                                      int number, bool may_be_undefined)
{
    Dwarf_Op room[3];
    Dwarf_Op *operations;
    size_t count;
    if (dwarf_frame_register(frame, number, room, &operations, &count) != 0)
        return formula_of_slot(SLOT_COUNT);
    if (count == 0)
        return operations && may_be_undefined ? formula_of_slot(SLOT_COUNT)
                                              : register_plus(evaluation, number, 0);

    struct formula formula = evaluate(evaluation, operations, count);
    uint8_t last = operations[count - 1].atom;
    return last == DW_OP_stack_value || last == DW_OP_regx ? formula : formula_load(formula);
}

static bool read_rule(Dwarf_Frame *frame, const struct architecture *architecture,
                      struct rule *rule)
{
    struct evaluation evaluation = {.architecture = architecture};
    Dwarf_Op *operations;
    size_t count;
    int return_address = dwarf_frame_info(frame, NULL, NULL, &rule->signal_frame);
    if (return_address < 0 || dwarf_frame_cfa(frame, &operations, &count) != 0 || count == 0)
        return false;

    evaluation.frame_address = evaluate(&evaluation, operations, count);
    rule->caller[SLOT_IP] = caller_register(&evaluation, frame, return_address, true);
    rule->caller[SLOT_SP] = evaluation.frame_address;
    if (rule->signal_frame)
        rule->caller[SLOT_SP] =
            caller_register(&evaluation, frame, architecture->dwarf_numbers[SLOT_SP], false);
    for (enum slot slot = SLOT_FP; slot < SLOT_COUNT; slot++)
        rule->caller[slot] =
            caller_register(&evaluation, frame, architecture->dwarf_numbers[slot], false);
    return true;
}

bool file_table_find(struct module *module, const struct architecture *architecture,
                     uint64_t address, struct table_entry *entry)
{
    if (!module->file_table) {
        struct file_table *table = module->file_table = NEW(struct file_table);
        table->elf = module->copy.bytes ? elf_of_copy(&module->copy) : elf_of_file(module->file);
        table->frames = dwarf_getcfi_elf(table->elf);
    }
    AUTO_FREE Dwarf_Frame *frame = NULL;
    if (dwarf_cfi_addrframe(module->file_table->frames, address, &frame) != 0)
        return false;
    /* libdw gives the extent of the rule, not of the function. */
    *entry = (struct table_entry){.start = address, .end = address};
    return read_rule(frame, architecture, &entry->rule);
}

void file_table_free(struct file_table *table)
{
    if (!table)
        return;
    dwarf_cfi_end(table->frames);
    elf_end(table->elf);
    free(table);
}
