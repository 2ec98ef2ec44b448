/* Steps through code that has no unwind tables, such as musl, Go and stubs in assembly. x86 code is
 * followed to a return, to see what it does to the stack. Other code needs a frame pointer. */
#include "tracer/observers/stacks/step.h"

enum { MAX_FRAME_SIZE = 1 << 20 };

#define UNKNOWN ((struct frame_value){.slot = SLOT_COUNT})

#ifdef HAVE_ZYDIS

#include <Zydis/Zydis.h>

enum { MAX_INSTRUCTIONS = 8000, MAX_BRANCHES = 128, MAX_SAVES = 8 };

/* One way through the function. Values are in terms of the registers at its start. */
struct path {
    uint64_t ip;
    struct frame_value values[SLOT_COUNT];
    struct {
        struct frame_value address, value;
    } saves[MAX_SAVES];
    size_t save_count;
    bool called;
    struct frame_value sp_at_call; /* the highest SP at any call so far */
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

static struct frame_value plus(struct frame_value value, int64_t offset)
{
    return value.loaded || __builtin_add_overflow(value.offset, offset, &value.offset) ? UNKNOWN
                                                                                       : value;
}

static struct frame_value value_of(const struct path *path, ZydisRegister name)
{
    enum slot slot = slot_of(name);
    return slot == SLOT_COUNT ? UNKNOWN : path->values[slot];
}

static struct frame_value address_of(const struct path *path, const ZydisDecodedOperand *operand)
{
    if (operand->mem.index != ZYDIS_REGISTER_NONE)
        return UNKNOWN;
    return plus(value_of(path, operand->mem.base), operand->mem.disp.value);
}

static struct frame_value load(const struct path *path, struct frame_value address)
{
    if (address.slot == SLOT_COUNT || address.loaded)
        return UNKNOWN;
    for (size_t left = path->save_count; left > 0; left--) {
        struct frame_value saved_at = path->saves[left - 1].address;
        if (saved_at.slot == address.slot && saved_at.offset == address.offset && !saved_at.loaded)
            return path->saves[left - 1].value;
    }
    address.loaded = true;
    return address;
}

static void save(struct path *path, struct frame_value address, const ZydisDecodedOperand *source)
{
    if (source->type == ZYDIS_OPERAND_TYPE_REGISTER && slot_of(source->reg.value) == SLOT_FP &&
        path->save_count < MAX_SAVES) {
        path->saves[path->save_count].address = address;
        path->saves[path->save_count++].value = path->values[SLOT_FP];
    }
}

static struct frame_value pop(const struct search *search, struct path *path)
{
    struct frame_value value = load(path, path->values[SLOT_SP]);
    path->values[SLOT_SP] = plus(path->values[SLOT_SP], search->word_size);
    return value;
}

/* What the instruction leaves in its first operand, which is the register in SLOT. */
static struct frame_value result_of(const struct search *search, const struct path *path,
                                    enum slot slot)
{
    const ZydisDecodedOperand *source = &search->operands[1];
    ZydisMnemonic mnemonic = search->instruction.mnemonic;
    if (search->instruction.operand_width != search->word_size * 8)
        return UNKNOWN;
    if (mnemonic == ZYDIS_MNEMONIC_ADD && source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return plus(path->values[slot], source->imm.value.s);
    if (mnemonic == ZYDIS_MNEMONIC_SUB && source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return plus(path->values[slot], -source->imm.value.s);
    if (mnemonic == ZYDIS_MNEMONIC_LEA)
        return address_of(path, source);
    if (mnemonic == ZYDIS_MNEMONIC_MOV && source->type == ZYDIS_OPERAND_TYPE_REGISTER)
        return value_of(path, source->reg.value);
    if (mnemonic == ZYDIS_MNEMONIC_MOV && source->type == ZYDIS_OPERAND_TYPE_MEMORY)
        return load(path, address_of(path, source));
    return UNKNOWN;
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
        path->values[slot] = i == 0 ? result_of(search, path, slot) : UNKNOWN;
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
    const struct frame_value *sp = &path->values[SLOT_SP];
    return !path->called || sp->slot != path->sp_at_call.slot ||
           sp->offset > path->sp_at_call.offset;
}

/* A path runs on past a noreturn call into the next function. That function's return is known by
 * its SP, which is no higher than at the call: a function that calls must pop its own frame first.
 */
static enum progress check_return(const struct path *path)
{
    const struct frame_value *sp = &path->values[SLOT_SP];
    return sp->slot != SLOT_COUNT && !sp->loaded && is_above_calls(path) ? RETURNS : DEAD_END;
}

static enum progress execute(struct search *search, struct path *path)
{
    const ZydisDecodedOperand *first = &search->operands[0];
    struct frame_value *values = path->values;
    switch (search->instruction.mnemonic) {
    case ZYDIS_MNEMONIC_RET:
        return check_return(path);
    case ZYDIS_MNEMONIC_JMP:
        /* Through a fixed pointer, it is a tail call to another library. */
        if (first->type == ZYDIS_OPERAND_TYPE_MEMORY && first->mem.base == ZYDIS_REGISTER_RIP)
            return check_return(path);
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
        values[SLOT_SP] = plus(values[SLOT_SP], -search->word_size);
        save(path, values[SLOT_SP], first);
        break;
    case ZYDIS_MNEMONIC_POP: {
        struct frame_value value = pop(search, path);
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

static bool follow_to_return(const struct callee *callee, bool is_return_address,
                             struct frame_guess *guess)
{
    const struct architecture *architecture = callee->registers.architecture;
    struct search search = {.pages = callee->pages, .word_size = (int)architecture->word_size};
    if (architecture->abi == ABI_I386)
        ZydisDecoderInit(&search.decoder, ZYDIS_MACHINE_MODE_LONG_COMPAT_32, ZYDIS_STACK_WIDTH_32);
    else
        ZydisDecoderInit(&search.decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    struct path path = {.ip = callee->registers.values[SLOT_IP],
                        .values = {[SLOT_SP] = {SLOT_SP}, [SLOT_FP] = {SLOT_FP}},
                        .called = is_return_address,
                        .sp_at_call = {SLOT_SP}};
    bool found = find_return(&search, &path);
    free(search.pending.items);
    free(search.targets.items);

    *guess = (struct frame_guess){found ? plus(path.values[SLOT_SP], search.word_size) : UNKNOWN,
                                  path.values[SLOT_FP]};
    /* With no return and no frame pointer, ending the stack is better than any guess. */
    return found || search.uses_fp_for_data;
}

#endif

struct frame_guess guess_find(const struct callee *callee, UNUSED bool is_return_address)
{
#ifdef HAVE_ZYDIS
    /* JIT code is not followed, as it may change while the guess is cached. */
    struct frame_guess guess;
    if (callee->code->module->kind == MODULE_ELF &&
        follow_to_return(callee, is_return_address, &guess))
        return guess;
#endif
    int word_size = (int)callee->registers.architecture->word_size;
    return (struct frame_guess){.sp = {SLOT_FP, .offset = 2 * word_size},
                                .fp = {SLOT_FP, .loaded = true}};
}

bool guess_step(const struct callee *callee, const struct frame_guess *guess,
                struct registers *caller)
{
    const uint64_t *values = callee->registers.values;
    if (guess->sp.slot == SLOT_COUNT)
        return false;
    uint64_t sp = caller->values[SLOT_SP] = values[guess->sp.slot] + guess->sp.offset;
    uint64_t fp = guess->fp.slot == SLOT_COUNT ? 0 : values[guess->fp.slot] + guess->fp.offset;
    if (guess->fp.loaded)
        read_stack_word(callee, fp, &caller->values[SLOT_FP]);
    else
        caller->values[SLOT_FP] = fp;
    /* Tables may lead to another stack, but a guess has to go a little way up this one. */
    return sp > values[SLOT_SP] && sp - values[SLOT_SP] <= MAX_FRAME_SIZE &&
           read_stack_word(callee, sp - caller->architecture->word_size, &caller->values[SLOT_IP]);
}
