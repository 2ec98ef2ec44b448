#include "tracer/observers/stacks/epilogue.h"

#include "base/memory.h"

#ifdef HAVE_ZYDIS

#include <Zydis/Zydis.h>

enum { MAX_INSTRUCTIONS = 8000, MAX_BRANCHES = 128, MAX_SAVES = 8 };

/* One way through the function. Formulas are in terms of the registers at its start. */
struct path {
    uint64_t ip;
    struct formula values[SLOT_COUNT];
    struct {
        struct formula place, value;
    } saves[MAX_SAVES];
    size_t save_count;
    bool called;
    struct formula sp_at_call; /* the highest */
};

struct search {
    struct pages *pages;
    int word_size;
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ARRAY_OF(struct path) pending;
    ARRAY_OF(uint64_t) targets; /* each is followed once */
    bool uses_fp_for_data;
};

enum progress { GOES_ON, DEAD_END, RETURNS };

static enum slot slot_of(ZydisRegister name)
{
    switch (ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name)) {
    case ZYDIS_REGISTER_RSP:
        return SLOT_SP;
    case ZYDIS_REGISTER_RBP:
        return SLOT_FP;
    default:
        return SLOT_COUNT;
    }
}

static struct formula value_of(const struct path *path, ZydisRegister name)
{
    enum slot slot = slot_of(name);
    return slot == SLOT_COUNT ? formula_of_slot(slot) : path->values[slot];
}

static struct formula address_of(const struct path *path, const ZydisDecodedOperand *operand)
{
    if (operand->mem.index != ZYDIS_REGISTER_NONE)
        return formula_of_slot(SLOT_COUNT);
    return formula_plus(value_of(path, operand->mem.base), operand->mem.disp.value);
}

static struct formula load(const struct path *path, struct formula place)
{
    for (size_t left = path->save_count; left > 0; left--) {
        if (formula_equals(&path->saves[left - 1].place, &place))
            return path->saves[left - 1].value;
    }
    return formula_load(place);
}

static void save(struct path *path, struct formula place, const ZydisDecodedOperand *source)
{
    if (source->type == ZYDIS_OPERAND_TYPE_REGISTER && slot_of(source->reg.value) == SLOT_FP &&
        path->save_count < MAX_SAVES) {
        path->saves[path->save_count].place = place;
        path->saves[path->save_count++].value = path->values[SLOT_FP];
    }
}

static struct formula pop(const struct search *search, struct path *path)
{
    struct formula value = load(path, path->values[SLOT_SP]);
    path->values[SLOT_SP] = formula_plus(path->values[SLOT_SP], search->word_size);
    return value;
}

/* What the instruction leaves in its first operand, which is the register in SLOT. */
static struct formula result_of(const struct search *search, const struct path *path,
                                enum slot slot)
{
    const ZydisDecodedOperand *source = &search->operands[1];
    ZydisMnemonic mnemonic = search->instruction.mnemonic;
    if (search->instruction.operand_width != search->word_size * 8)
        return formula_of_slot(SLOT_COUNT);
    if (mnemonic == ZYDIS_MNEMONIC_ADD && source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return formula_plus(path->values[slot], source->imm.value.s);
    if (mnemonic == ZYDIS_MNEMONIC_SUB && source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return formula_plus(path->values[slot], -source->imm.value.s);
    if (mnemonic == ZYDIS_MNEMONIC_LEA)
        return address_of(path, source);
    if (mnemonic == ZYDIS_MNEMONIC_MOV && source->type == ZYDIS_OPERAND_TYPE_REGISTER)
        return value_of(path, source->reg.value);
    if (mnemonic == ZYDIS_MNEMONIC_MOV && source->type == ZYDIS_OPERAND_TYPE_MEMORY)
        return load(path, address_of(path, source));
    return formula_of_slot(SLOT_COUNT);
}

static void apply_writes(struct search *search, struct path *path)
{
    const ZydisDecodedOperand *operands = search->operands;
    if (search->instruction.mnemonic == ZYDIS_MNEMONIC_MOV &&
        operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY)
        save(path, address_of(path, &operands[0]), &operands[1]);
    for (size_t i = 0; i < search->instruction.operand_count; i++) {
        enum slot slot = operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER
                             ? slot_of(operands[i].reg.value)
                             : SLOT_COUNT;
        if (slot == SLOT_COUNT || !(operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            continue;
        path->values[slot] = i == 0 ? result_of(search, path, slot) : formula_of_slot(SLOT_COUNT);
        search->uses_fp_for_data |= slot == SLOT_FP && path->values[slot].slot == SLOT_COUNT;
    }
}

static void queue_branch(struct search *search, const struct path *path)
{
    uint64_t target = path->ip + search->operands[0].imm.value.s;
    if (search->operands[0].type != ZYDIS_OPERAND_TYPE_IMMEDIATE ||
        search->targets.count == MAX_BRANCHES)
        return;
    ARRAY_FOREACH (followed, &search->targets) {
        if (*followed == target)
            return;
    }
    ARRAY_PUSH(&search->targets, target);
    ARRAY_PUSH(&search->pending, *path);
    search->pending.items[search->pending.count - 1].ip = target;
}

static bool is_above_calls(const struct path *path)
{
    const struct formula *sp = &path->values[SLOT_SP];
    return !path->called || sp->slot != path->sp_at_call.slot ||
           sp->offsets[0] > path->sp_at_call.offsets[0];
}

/* After a call that never returns comes the next function, whose return leaves the stack as it was
 * at that call. A function that makes calls has a frame of its own to give up first. */
static enum progress judge_return(const struct path *path)
{
    const struct formula *sp = &path->values[SLOT_SP];
    return sp->slot != SLOT_COUNT && sp->loads == 0 && is_above_calls(path) ? RETURNS : DEAD_END;
}

static enum progress execute(struct search *search, struct path *path)
{
    const ZydisDecodedOperand *first = &search->operands[0];
    struct formula *values = path->values;
    switch (search->instruction.mnemonic) {
    case ZYDIS_MNEMONIC_RET:
        return judge_return(path);
    case ZYDIS_MNEMONIC_JMP:
        /* Through a fixed pointer, it is a tail call to another library. */
        if (first->type == ZYDIS_OPERAND_TYPE_MEMORY && first->mem.base == ZYDIS_REGISTER_RIP)
            return judge_return(path);
        queue_branch(search, path);
        return DEAD_END;
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_UD2:
        return DEAD_END;
    case ZYDIS_MNEMONIC_CALL:
        if (is_above_calls(path))
            path->sp_at_call = values[SLOT_SP];
        path->called = true;
        break;
    case ZYDIS_MNEMONIC_PUSH:
        values[SLOT_SP] = formula_plus(values[SLOT_SP], -search->word_size);
        save(path, values[SLOT_SP], first);
        break;
    case ZYDIS_MNEMONIC_POP: {
        struct formula value = pop(search, path);
        if (first->type == ZYDIS_OPERAND_TYPE_REGISTER && slot_of(first->reg.value) != SLOT_COUNT)
            values[slot_of(first->reg.value)] = value;
        break;
    }
    case ZYDIS_MNEMONIC_LEAVE:
        values[SLOT_SP] = values[SLOT_FP];
        values[SLOT_FP] = pop(search, path);
        break;
    default:
        if (search->instruction.meta.category == ZYDIS_CATEGORY_COND_BR)
            queue_branch(search, path);
        else if (search->instruction.meta.category != ZYDIS_CATEGORY_INTERRUPT)
            apply_writes(search, path);
    }
    return GOES_ON;
}

static enum progress advance(struct search *search, struct path *path)
{
    unsigned char code[ZYDIS_MAX_INSTRUCTION_LENGTH];
    if (!pages_read(search->pages, path->ip, code, sizeof code) ||
        !ZYAN_SUCCESS(ZydisDecoderDecodeFull(&search->decoder, code, sizeof code,
                                             &search->instruction, search->operands)))
        return DEAD_END;
    path->ip += search->instruction.length;
    return execute(search, path);
}

static bool find_return(struct search *search, struct path *path)
{
    for (int count = 0; count < MAX_INSTRUCTIONS; count++) {
        enum progress progress = advance(search, path);
        if (progress == RETURNS)
            return true;
        if (progress == DEAD_END && search->pending.count == 0)
            return false;
        if (progress == DEAD_END)
            *path = search->pending.items[--search->pending.count];
    }
    return false;
}

bool epilogue_find(struct pages *pages, const struct architecture *architecture, uint64_t ip,
                   bool in_callee, struct rule *rule)
{
    struct search search = {.pages = pages, .word_size = (int)architecture->word_size};
    if (architecture->abi == ABI_I386)
        ZydisDecoderInit(&search.decoder, ZYDIS_MACHINE_MODE_LONG_COMPAT_32, ZYDIS_STACK_WIDTH_32);
    else
        ZydisDecoderInit(&search.decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    struct path path = {.ip = ip, .called = in_callee, .sp_at_call = formula_of_slot(SLOT_SP)};
    path.values[SLOT_SP] = formula_of_slot(SLOT_SP);
    path.values[SLOT_FP] = formula_of_slot(SLOT_FP);

    bool found = find_return(&search, &path);
    free(search.pending.items);
    free(search.targets.items);

    *rule = rule_of_outermost_frame();
    if (found) {
        rule->caller[SLOT_IP] = pop(&search, &path);
        rule->caller[SLOT_SP] = path.values[SLOT_SP];
        rule->caller[SLOT_FP] = path.values[SLOT_FP];
    }
    /* With no way out and no frame pointer, ending the stack is better than any guess. */
    return found || search.uses_fp_for_data;
}

#else

bool epilogue_find(UNUSED struct pages *pages, UNUSED const struct architecture *architecture,
                   UNUSED uint64_t ip, UNUSED bool in_callee, UNUSED struct rule *rule)
{
    return false;
}

#endif
