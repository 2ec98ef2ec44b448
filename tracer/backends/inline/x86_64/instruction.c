#include "tracer/backends/inline/x86_64/instruction.h"

#include <Zydis/Zydis.h>

struct decoded {
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static ZydisDecoder new_decoder(void)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return decoder;
}

static enum instruction_kind kind_of(const ZydisDecodedInstruction *decoded)
{
    bool direct = decoded->raw.imm[0].is_relative;
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_NOP:
        return INSTRUCTION_NOP;
    case ZYDIS_MNEMONIC_JMP:
        return direct ? INSTRUCTION_JUMP : INSTRUCTION_INDIRECT;
    case ZYDIS_MNEMONIC_RET:
        return INSTRUCTION_INDIRECT;
    case ZYDIS_MNEMONIC_CALL:
        return INSTRUCTION_CALL;
    case ZYDIS_MNEMONIC_SYSCALL:
        return INSTRUCTION_SYSCALL;
    case ZYDIS_MNEMONIC_SYSENTER:
        return INSTRUCTION_SYSCALL_32;
    case ZYDIS_MNEMONIC_INT:
        return decoded->raw.imm[0].value.u == 0x80 ? INSTRUCTION_SYSCALL_32 : INSTRUCTION_PINNED;
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_INT3:
        return INSTRUCTION_TRAP;
    case ZYDIS_MNEMONIC_ENDBR64:
        return INSTRUCTION_PINNED;
    default:
        break;
    }
    int row = decoded->opcode & 0xf0;
    if (direct) /* loop, jrcxz and xbegin are in other rows */
        return row == 0x70 || row == 0x80 ? INSTRUCTION_BRANCH : INSTRUCTION_PINNED;
    return decoded->attributes & ZYDIS_ATTRIB_HAS_ADDRESSSIZE ? INSTRUCTION_PINNED
                                                              : INSTRUCTION_PLAIN;
}

static bool is_unlikely(const ZydisDecodedInstruction *decoded, const uint8_t *bytes)
{
    if (decoded->mnemonic == ZYDIS_MNEMONIC_HLT)
        return false;
    return decoded->attributes & ZYDIS_ATTRIB_IS_PRIVILEGED ||
           decoded->meta.category == ZYDIS_CATEGORY_IO ||
           decoded->meta.category == ZYDIS_CATEGORY_IOSTRINGOP ||
           decoded->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR || (bytes[0] == 0 && bytes[1] == 0);
}

bool instruction_decode(const uint8_t *bytes, size_t size, uint64_t address,
                        struct instruction *instruction)
{
    ZydisDecoder decoder = new_decoder();
    ZydisDecodedInstruction decoded;
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, size, &decoded)))
        return false;

    *instruction = (struct instruction){
        .address = address,
        .bytes = bytes,
        .length = decoded.length,
        .kind = kind_of(&decoded),
        .condition = decoded.opcode & 0x0f,
        .unlikely = is_unlikely(&decoded, bytes),
    };
    if (decoded.raw.imm[0].is_relative) {
        instruction->target = instruction_end(instruction) + decoded.raw.imm[0].value.s;
    } else if (decoded.attributes & ZYDIS_ATTRIB_IS_RELATIVE) {
        instruction->target = instruction_end(instruction) + decoded.raw.disp.value;
        instruction->displacement_offset = decoded.raw.disp.offset;
    }
    return true;
}

static struct decoded decode_fully(const struct instruction *instruction)
{
    ZydisDecoder decoder = new_decoder();
    struct decoded decoded = {0};
    ZydisDecoderDecodeFull(&decoder, instruction->bytes, instruction->length, &decoded.instruction,
                           decoded.operands);
    return decoded;
}

/* Sets of general registers. The flags have a bit, and all other registers share one. */
enum { FLAGS_BIT = 1 << 16, OTHERS_BIT = 1 << 17 };

static unsigned register_bit(ZydisRegister name)
{
    if (name == ZYDIS_REGISTER_NONE || name == ZYDIS_REGISTER_RIP)
        return 0;
    if (ZydisRegisterGetClass(name) == ZYDIS_REGCLASS_FLAGS)
        return FLAGS_BIT;
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    return ZydisRegisterGetClass(whole) == ZYDIS_REGCLASS_GPR64 ? 1U << ZydisRegisterGetId(whole)
                                                                : OTHERS_BIT;
}

static bool zeroes_register(const struct decoded *decoded)
{
    const ZydisDecodedOperand *operands = decoded->operands;
    return decoded->instruction.mnemonic == ZYDIS_MNEMONIC_XOR &&
           operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
           operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
           operands[0].reg.value == operands[1].reg.value;
}

struct effects {
    unsigned reads, writes;
    bool loads, stores, touches_shared_memory;
};

static struct effects effects_of(const struct decoded *decoded)
{
    struct effects effects = {0};
    for (int i = 0; i < decoded->instruction.operand_count; i++) {
        const ZydisDecodedOperand *operand = &decoded->operands[i];
        bool reads = operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ;
        bool writes = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
            effects.reads |= reads ? register_bit(operand->reg.value) : 0;
            effects.writes |= writes ? register_bit(operand->reg.value) : 0;
        } else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
            effects.reads |= register_bit(operand->mem.base) | register_bit(operand->mem.index);
            effects.loads |= reads;
            effects.stores |= writes;
            effects.touches_shared_memory |=
                (reads || writes) && operand->mem.base != ZYDIS_REGISTER_RSP;
        }
    }
    if (zeroes_register(decoded))
        effects.reads = 0;
    return effects;
}

long constant_in_rax(const struct instruction *first, const struct instruction *last)
{
    unsigned wanted = register_bit(ZYDIS_REGISTER_RAX);
    for (const struct instruction *at = last; at > first;) {
        if (at->is_target || !instruction_follows(at - 1, at))
            break;
        at--;
        if (at->kind == INSTRUCTION_CALL ||
            (at->kind == INSTRUCTION_SYSCALL && wanted == register_bit(ZYDIS_REGISTER_RAX)))
            break;
        struct decoded decoded = decode_fully(at);
        if (!(effects_of(&decoded).writes & wanted))
            continue;
        const ZydisDecodedOperand *source = &decoded.operands[1];
        if (decoded.operands[0].size < 32)
            break;
        if (zeroes_register(&decoded))
            return 0;
        if (decoded.instruction.mnemonic != ZYDIS_MNEMONIC_MOV)
            break;
        if (source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
            return (uint32_t)source->imm.value.u;
        if (source->type != ZYDIS_OPERAND_TYPE_REGISTER)
            break;
        wanted = register_bit(source->reg.value);
    }
    return -1;
}

bool instructions_can_repeat(const struct instruction *first, size_t count)
{
    struct effects all = {0};
    for (size_t i = 0; i < count; i++) {
        struct decoded decoded = decode_fully(first + i);
        struct effects effects = effects_of(&decoded);
        if (effects.touches_shared_memory || effects.writes & OTHERS_BIT)
            return false;
        /* A branch that was not taken reads flags that are set anew, or not changed at all. */
        all.reads |= effects.reads & ~(all.writes & FLAGS_BIT);
        all.writes |= effects.writes;
        all.loads |= effects.loads;
        all.stores |= effects.stores;
    }
    return !(all.reads & all.writes) && !(all.loads && all.stores);
}
