#include "model/op.h"

#include <string.h>

#include "base/util.h"
#include "code/insn.h"
#include "model/classify.h"

static uint8_t register_number(ZydisRegister reg)
{
    switch (ZydisRegisterGetClass(reg)) {
    case ZYDIS_REGCLASS_GPR8:
    case ZYDIS_REGCLASS_GPR16:
    case ZYDIS_REGCLASS_GPR32:
    case ZYDIS_REGCLASS_GPR64:
        return (uint8_t)(ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg) -
                         ZYDIS_REGISTER_RAX);
    case ZYDIS_REGCLASS_XMM:
    case ZYDIS_REGCLASS_YMM:
    case ZYDIS_REGCLASS_ZMM:
        return (uint8_t)(ZS_REG_VECTOR + ZydisRegisterGetId(reg));
    case ZYDIS_REGCLASS_MASK:
        return (uint8_t)(ZS_REG_MASK + ZydisRegisterGetId(reg));
    case ZYDIS_REGCLASS_X87:
    case ZYDIS_REGCLASS_MMX:
        return ZS_REG_X87;
    default:
        return ZS_REG_NONE;
    }
}

static bool is_vector(uint8_t reg)
{
    return reg >= ZS_REG_VECTOR && reg < ZS_REG_CARRY;
}

static void add_register(uint8_t *list, uint8_t *count, uint8_t reg)
{
    if (*count < ZS_OP_MAX_REGS && !memchr(list, reg, *count))
        list[(*count)++] = reg;
}

/* Whether part of the register's old value survives the write. */
static bool merges(const ZydisDecodedInstruction *insn, const ZydisDecodedOperand *operand,
                   uint8_t reg, enum zs_class class)
{
    if (operand->actions & ZYDIS_OPERAND_ACTION_CONDWRITE)
        return true;
    if (reg < ZS_REG_VECTOR)
        return operand->size < 32;
    return insn->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY && operand->size < 128 &&
           class != ZS_CLASS_NONE && insn->mnemonic != ZYDIS_MNEMONIC_MOVD &&
           insn->mnemonic != ZYDIS_MNEMONIC_MOVQ;
}

static void note_register(const ZydisDecodedInstruction *insn, const ZydisDecodedOperand *operand,
                          struct zs_op *op)
{
    uint8_t reg = register_number(operand->reg.value);
    /* The front end keeps track of what pushes and pops do to the stack pointer. */
    bool tracked = reg == ZS_RSP && operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN;
    bool unmasked = reg == ZS_REG_MASK && operand->encoding == ZYDIS_OPERAND_ENCODING_MASK;
    if (tracked)
        op->traits |= ZS_OP_STACK;
    if (reg == ZS_REG_NONE || tracked || unmasked)
        return;
    bool writes = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
    if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ ||
        (writes && merges(insn, operand, reg, op->class)))
        add_register(op->sources, &op->source_count, reg);
    if (writes) {
        add_register(op->results, &op->result_count, reg);
        op->traits |= reg < ZS_REG_VECTOR ? ZS_OP_NEW_INTEGER : ZS_OP_NEW_VECTOR;
    }
    ZydisRegisterClass kind = ZydisRegisterGetClass(operand->reg.value);
    uint8_t width = kind == ZYDIS_REGCLASS_ZMM   ? ZS_BITS_512
                    : kind == ZYDIS_REGCLASS_YMM ? ZS_BITS_256
                    : kind == ZYDIS_REGCLASS_XMM ? ZS_BITS_128
                                                 : ZS_SCALAR;
    op->width = ZS_MAX(op->width, width);
}

static void note_memory(const ZydisDecodedOperandMem *memory, struct zs_op *op)
{
    uint8_t base = register_number(memory->base), index = register_number(memory->index);
    if (memory->type == ZYDIS_MEMOP_TYPE_AGEN) {
        add_register(op->sources, &op->source_count, base);
        add_register(op->sources, &op->source_count, index);
    } else if (!(op->traits & ZS_OP_MEMORY)) {
        op->traits |= ZS_OP_MEMORY;
        op->base = base;
        op->index = index;
        if (index != ZS_REG_NONE && (memory->scale > 1 || memory->disp.value != 0))
            op->traits |= ZS_OP_COMPLEX_ADDRESS;
        op->displacement = base == ZS_REG_NONE ? 0 : (uint16_t)memory->disp.value;
    }
}

static void note_flags(uint8_t *list, uint8_t *count, ZydisAccessedFlagsMask flags)
{
    if (flags & ZYDIS_CPUFLAG_CF)
        add_register(list, count, ZS_REG_CARRY);
    if (flags & (ZYDIS_CPUFLAG_ZF | ZYDIS_CPUFLAG_SF | ZYDIS_CPUFLAG_OF | ZYDIS_CPUFLAG_PF))
        add_register(list, count, ZS_REG_FLAGS);
}

static struct zs_operand_kinds operand_kinds(const ZydisDecodedInstruction *insn,
                                             const ZydisDecodedOperand *operands)
{
    struct zs_operand_kinds kinds = {0};
    for (size_t i = 0; i < insn->operand_count_visible; i++) {
        if (operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
            kinds.memory = true;
        if (operands[i].type != ZYDIS_OPERAND_TYPE_REGISTER)
            continue;
        uint8_t reg = register_number(operands[i].reg.value);
        kinds.vector |= is_vector(reg);
        kinds.general |= reg < ZS_REG_VECTOR;
    }
    return kinds;
}

/* `xor eax, eax` and its kin give the same result whatever the register held. */
static void break_dependence(const ZydisDecodedInstruction *insn,
                             const ZydisDecodedOperand *operands, struct zs_op *op)
{
    size_t count = insn->operand_count_visible;
    if (count < 2 || op->source_count != 1 || insn->operand_width < 32 ||
        operands[count - 1].type != ZYDIS_OPERAND_TYPE_REGISTER ||
        operands[count - 2].type != ZYDIS_OPERAND_TYPE_REGISTER)
        return;
    const char *name = ZydisMnemonicGetString(insn->mnemonic);
    bool zeroes = strstr(name, "xor") || strstr(name, "psub") || strstr(name, "pcmpgt") ||
                  insn->mnemonic == ZYDIS_MNEMONIC_SUB;
    if (zeroes || strstr(name, "pcmpeq"))
        op->source_count = 0;
    if (zeroes)
        op->class = ZS_CLASS_NONE;
}

static bool can_fuse(const ZydisDecodedInstruction *insn, bool memory)
{
    switch (insn->mnemonic) {
    case ZYDIS_MNEMONIC_CMP:
    case ZYDIS_MNEMONIC_TEST:
        return !(memory && insn->raw.imm[0].size && insn->raw.disp.size);
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_INC:
    case ZYDIS_MNEMONIC_DEC:
        return !memory;
    default:
        return false;
    }
}

static void count_slots(const ZydisDecodedInstruction *insn, struct zs_op *op)
{
    switch (op->class) {
    case ZS_CLASS_WIDE_MULTIPLY:
    case ZS_CLASS_DIVIDE_32:
    case ZS_CLASS_DIVIDE_64:
    case ZS_CLASS_TRANSFER_CONVERT:
    case ZS_CLASS_FLOAT_TEST:
        op->slots = 2;
        break;
    case ZS_CLASS_ATOMIC:
    case ZS_CLASS_FENCE:
    case ZS_CLASS_PAUSE:
    case ZS_CLASS_TIMESTAMP:
    case ZS_CLASS_STRING:
    case ZS_CLASS_STRING_COMPARE:
    case ZS_CLASS_GATHER:
        op->slots = 4;
        op->traits |= ZS_OP_MICROCODE;
        break;
    default:
        op->slots = insn->mnemonic == ZYDIS_MNEMONIC_CALL ? 2 : 1;
    }
}

void zs_op_decode(const uint8_t *bytes, size_t length, struct zs_op *op)
{
    *op = (struct zs_op){
        .class = ZS_CLASS_UNKNOWN, .slots = 1, .base = ZS_REG_NONE, .index = ZS_REG_NONE};
    ZydisDecoder decoder;
    ZydisDecodedInstruction insn;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, length, &insn, operands)))
        return;

    struct zs_operand_kinds kinds = operand_kinds(&insn, operands);
    op->mnemonic = (uint16_t)insn.mnemonic;
    op->class = (uint8_t)zs_classify(&insn, operands, kinds);
    if (insn.mnemonic == ZYDIS_MNEMONIC_NOP)
        return;
    op->traits |= (kinds.vector ? ZS_OP_VECTOR : 0);
    op->traits |= (can_fuse(&insn, kinds.memory) ? ZS_OP_FUSES : 0);
    if (strstr(zs_op_mnemonic(op->mnemonic), "movnt") &&
        operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY)
        op->traits |= ZS_OP_STREAMS;
    for (size_t i = 0; i < insn.operand_count; i++) {
        if (operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER)
            note_register(&insn, &operands[i], op);
        else if (operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
            note_memory(&operands[i].mem, op);
    }
    const ZydisAccessedFlags *flags = insn.cpu_flags;
    note_flags(op->sources, &op->source_count, flags->tested);
    note_flags(op->results, &op->result_count,
               flags->modified | flags->set_0 | flags->set_1 | flags->undefined);
    if (op->class == ZS_CLASS_SELECT && __builtin_popcount(flags->tested) > 1)
        op->traits |= ZS_OP_JOINS_FLAGS;
    break_dependence(&insn, operands, op);
    count_slots(&insn, op);
}

const char *zs_op_mnemonic(uint16_t mnemonic)
{
    return ZydisMnemonicGetString((ZydisMnemonic)mnemonic);
}
