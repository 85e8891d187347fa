#include "code/operands.h"

#include <Zydis/Zydis.h>

static uint8_t gpr_of(ZydisRegister reg)
{
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
    bool general = whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15;
    return general ? (uint8_t)(whole - ZYDIS_REGISTER_RAX) : ZS_NO_REGISTER;
}

static uint8_t register_in(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? gpr_of(operand->reg.value)
                                                        : ZS_NO_REGISTER;
}

static void set(struct zs_operands *operands, enum zs_movement movement, uint8_t from, uint8_t to)
{
    operands->movement =
        movement != ZS_MOVES_LOAD && from == ZS_NO_REGISTER ? ZS_MOVES_OTHER : movement;
    operands->from = from;
    operands->to = to;
}

static void set_source(struct zs_operands *operands, const ZydisDecodedOperand *source, uint8_t to)
{
    bool loads = source->type == ZYDIS_OPERAND_TYPE_MEMORY;
    set(operands, loads ? ZS_MOVES_LOAD : ZS_MOVES_REGISTER, register_in(source), to);
}

static void find_movement(ZydisMnemonic mnemonic, const ZydisDecodedOperand *first,
                          const ZydisDecodedOperand *second, struct zs_operands *operands)
{
    uint8_t to = register_in(first);
    switch (mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVZX:
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
        if (to != ZS_NO_REGISTER)
            set_source(operands, second, to);
        else if (second->size == 64)
            set(operands, ZS_MOVES_STORE, register_in(second), ZS_NO_REGISTER);
        break;
    case ZYDIS_MNEMONIC_XCHG:
    case ZYDIS_MNEMONIC_XADD:
        if (first->type == ZYDIS_OPERAND_TYPE_MEMORY)
            set_source(operands, first, register_in(second));
        break;
    case ZYDIS_MNEMONIC_PUSH:
        set(operands, ZS_MOVES_STORE, to, ZS_NO_REGISTER);
        break;
    case ZYDIS_MNEMONIC_POP:
        set(operands, ZS_MOVES_LOAD, ZS_NO_REGISTER, to);
        break;
    case ZYDIS_MNEMONIC_RET:
        set(operands, ZS_MOVES_LOAD, ZS_NO_REGISTER, ZS_NO_REGISTER);
        break;
    case ZYDIS_MNEMONIC_CALL:
    case ZYDIS_MNEMONIC_JMP:
        set_source(operands, first, ZS_NO_REGISTER);
        break;
    case ZYDIS_MNEMONIC_LEA:
        set(operands, ZS_MOVES_REGISTER,
            gpr_of(second->mem.base ? second->mem.base : second->mem.index), to);
        break;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_XOR: /* as in a free list whose links are masked */
        if (second->type == ZYDIS_OPERAND_TYPE_MEMORY)
            set_source(operands, second, to);
        else if (register_in(second) != to)
            set(operands, ZS_MOVES_REGISTER, to, to);
        break;
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_OR:
    case ZYDIS_MNEMONIC_INC:
    case ZYDIS_MNEMONIC_DEC:
    case ZYDIS_MNEMONIC_SHL:
        set(operands, ZS_MOVES_REGISTER, to, to);
        break;
    case ZYDIS_MNEMONIC_CDQE:
        set(operands, ZS_MOVES_REGISTER, ZS_RAX, ZS_RAX);
        break;
    default:
        break;
    }
}

bool zs_operands_decode(const uint8_t *bytes, size_t size, struct zs_operands *operands)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand all[ZYDIS_MAX_OPERAND_COUNT];
    *operands = (struct zs_operands){.from = ZS_NO_REGISTER, .to = ZS_NO_REGISTER};
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, &decoded, all)))
        return false;
    for (size_t i = 0; i < decoded.operand_count && operands->memory_count < ZS_MAX_MEMORY_OPERANDS;
         i++)
        if (all[i].type == ZYDIS_OPERAND_TYPE_MEMORY && all[i].mem.type != ZYDIS_MEMOP_TYPE_AGEN)
            operands->memory[operands->memory_count++] =
                (struct zs_memory_operand){(uint64_t)all[i].mem.disp.value, gpr_of(all[i].mem.base),
                                           gpr_of(all[i].mem.index), all[i].mem.scale};
    const struct zs_memory_operand *memory = operands->memory;
    operands->in_frame = operands->memory_count && memory->index == ZS_NO_REGISTER &&
                         (memory->base == ZS_RSP || memory->base == ZS_RBP);
    find_movement(decoded.mnemonic, &all[0], &all[1], operands);
    return true;
}
