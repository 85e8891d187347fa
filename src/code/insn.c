#include "code/insn.h"

#include <Zydis/Zydis.h>
#include <string.h>

#include "base/util.h"

enum {
    LEGACY_SYSCALL_VECTOR = 0x80,
};

static uint16_t gpr_bit(ZydisRegister reg)
{
    if (reg >= ZYDIS_REGISTER_RAX && reg <= ZYDIS_REGISTER_R15)
        return (uint16_t)(1U << (reg - ZYDIS_REGISTER_RAX));
    if (reg >= ZYDIS_REGISTER_AL && reg <= ZYDIS_REGISTER_R15D)
        return (uint16_t)(1U << (ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg) -
                                 ZYDIS_REGISTER_RAX));
    return 0;
}

static enum zs_flow flow_of(const ZydisDecodedInstruction *decoded)
{
    bool direct = decoded->raw.imm[0].is_relative;
    bool far = decoded->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR;
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_SYSCALL:
        return ZS_FLOW_SYSCALL;
    case ZYDIS_MNEMONIC_JMP:
        return far ? ZS_FLOW_FAR : direct ? ZS_FLOW_JUMP : ZS_FLOW_INDIRECT_JUMP;
    case ZYDIS_MNEMONIC_CALL:
        return far ? ZS_FLOW_FAR : direct ? ZS_FLOW_CALL : ZS_FLOW_INDIRECT_CALL;
    case ZYDIS_MNEMONIC_RET:
        return far ? ZS_FLOW_FAR : ZS_FLOW_RETURN;
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ:
    case ZYDIS_MNEMONIC_SYSENTER:
        return ZS_FLOW_FAR;
    case ZYDIS_MNEMONIC_INT:
        return decoded->raw.imm[0].value.u == LEGACY_SYSCALL_VECTOR ? ZS_FLOW_FAR : ZS_FLOW_NEXT;
    case ZYDIS_MNEMONIC_XBEGIN:
        return ZS_FLOW_NEXT;
    default:
        return direct ? ZS_FLOW_CONDITIONAL : ZS_FLOW_NEXT;
    }
}

static uint16_t traits_of(const ZydisDecodedInstruction *decoded)
{
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_CMP:
    case ZYDIS_MNEMONIC_NEG:
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_OR:
    case ZYDIS_MNEMONIC_XOR:
    case ZYDIS_MNEMONIC_TEST:
        return ZS_INSN_RESETS_FLAGS;
    case ZYDIS_MNEMONIC_RDGSBASE:
    case ZYDIS_MNEMONIC_WRGSBASE:
        return ZS_INSN_USES_GS;
    case ZYDIS_MNEMONIC_PUSHF:
    case ZYDIS_MNEMONIC_PUSHFQ:
        return ZS_INSN_PUSHES_FLAGS;
    case ZYDIS_MNEMONIC_POPF:
    case ZYDIS_MNEMONIC_POPFQ:
        return ZS_INSN_POPS_FLAGS;
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_INT3:
        return ZS_INSN_TRAPS;
    case ZYDIS_MNEMONIC_XBEGIN:
        return ZS_INSN_TRANSACTION;
    default:
        break;
    }
    bool string = decoded->meta.category == ZYDIS_CATEGORY_STRINGOP;
    bool rep = decoded->attributes &
               (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE);
    return string && rep ? ZS_INSN_REPEATS : 0;
}

static void note_memory(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *operand,
                        struct zs_insn *insn)
{
    insn->gprs_used |= gpr_bit(operand->mem.base) | gpr_bit(operand->mem.index);
    /* Zydis leaves out that cmps and scas move their pointers. */
    if (decoded->meta.category == ZYDIS_CATEGORY_STRINGOP)
        insn->gprs_written |= gpr_bit(operand->mem.base);
    insn->traits &= (uint16_t)~ZS_INSN_RESETS_FLAGS;
    if (operand->mem.segment == ZYDIS_REGISTER_GS && decoded->mnemonic != ZYDIS_MNEMONIC_NOP &&
        operand->mem.type != ZYDIS_MEMOP_TYPE_AGEN)
        insn->traits |= ZS_INSN_USES_GS;
    if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
        insn->traits |= ZS_INSN_STORES;
    if (operand->mem.base == ZYDIS_REGISTER_RIP || operand->mem.base == ZYDIS_REGISTER_EIP) {
        insn->rip_offset = decoded->raw.disp.offset;
        if (decoded->mnemonic == ZYDIS_MNEMONIC_LEA)
            insn->traits |= ZS_INSN_TAKES_ADDRESS;
    }
}

static void note_register(const ZydisDecodedOperand *operand, struct zs_insn *insn)
{
    uint16_t bit = gpr_bit(operand->reg.value);
    insn->gprs_used |= bit;
    if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) {
        insn->gprs_written |= bit;
        if (operand->reg.value == ZYDIS_REGISTER_GS)
            insn->traits |= ZS_INSN_USES_GS;
    }
}

/* Only the plain moves: much else keeps its destination for some inputs, as bsf does. */
static uint16_t replaced_by(const ZydisDecodedInstruction *decoded,
                            const ZydisDecodedOperand *operands)
{
    enum { WHOLE_BITS = 32 };
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVZX:
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_LEA:
        break;
    default:
        return 0;
    }
    if (operands[0].type != ZYDIS_OPERAND_TYPE_REGISTER || operands[0].size < WHOLE_BITS)
        return 0;
    const ZydisDecodedOperand *source = &operands[1];
    unsigned read = source->type == ZYDIS_OPERAND_TYPE_REGISTER ? gpr_bit(source->reg.value)
                    : source->type == ZYDIS_OPERAND_TYPE_MEMORY
                        ? gpr_bit(source->mem.base) | gpr_bit(source->mem.index)
                        : 0U;
    return (uint16_t)(gpr_bit(operands[0].reg.value) & ~read);
}

static struct zs_insn_form form_of(const ZydisDecodedInstruction *decoded, struct zs_insn *insn)
{
    const struct ZydisDecodedInstructionRawImm_ *immediate = &decoded->raw.imm[0];
    struct zs_insn_form form = {.key_length = decoded->length};
    bool last_byte_decides = decoded->mnemonic == ZYDIS_MNEMONIC_INT ||
                             decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_3DNOW;
    if (immediate->size && !last_byte_decides)
        form.key_length = immediate->offset;
    if (decoded->raw.disp.size && !last_byte_decides)
        form.key_length = decoded->raw.disp.offset;

    bool is_constant = decoded->mnemonic == ZYDIS_MNEMONIC_MOV && immediate->size >= 32;
    if (insn->rip_offset)
        return (struct zs_insn_form){form.key_length, insn->rip_offset, sizeof(int32_t), true,
                                     true};
    if (is_constant)
        insn->traits |= ZS_INSN_TAKES_ADDRESS;
    if (is_constant || immediate->is_relative)
        return (struct zs_insn_form){form.key_length, immediate->offset, immediate->size / 8,
                                     immediate->is_relative, immediate->is_signed};
    return form;
}

void zs_insn_set_target(struct zs_insn *insn, struct zs_insn_form form)
{
    if (form.field_size == 0)
        return;
    /* The field ends up in the high bytes, from where it is shifted down. */
    size_t end = form.field_offset + (size_t)form.field_size;
    size_t start = end - ZS_MIN(end, sizeof(uint64_t));
    unsigned spare_bits = 8U * (unsigned)(sizeof(uint64_t) - form.field_size);
    uint64_t field;
    memcpy(&field, insn->bytes + start, sizeof field);
    field <<= 8 * (start + sizeof field - end);
    field = form.is_signed ? (uint64_t)((int64_t)field >> spare_bits) : field >> spare_bits;
    insn->target = field + (form.is_relative ? zs_insn_end(insn) : 0);
}

enum zs_decode zs_insn_decode(const uint8_t *bytes, size_t size, uint64_t address,
                              struct zs_insn *insn)
{
    struct zs_insn_form form;
    return zs_insn_decode_form(bytes, size, address, insn, &form);
}

enum zs_decode zs_insn_decode_form(const uint8_t *bytes, size_t size, uint64_t address,
                                   struct zs_insn *insn, struct zs_insn_form *form)
{
    ZydisDecoder decoder;
    ZydisDecoderContext context;
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    if (size == 0)
        return ZS_DECODE_SHORT;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZyanStatus status = ZydisDecoderDecodeInstruction(&decoder, &context, bytes, size, &decoded);
    if (ZYAN_SUCCESS(status))
        status = ZydisDecoderDecodeOperands(&decoder, &context, &decoded, operands,
                                            decoded.operand_count);
    if (!ZYAN_SUCCESS(status))
        return status == ZYDIS_STATUS_NO_MORE_DATA ? ZS_DECODE_SHORT : ZS_DECODE_INVALID;

    *insn = (struct zs_insn){.address = address,
                             .length = decoded.length,
                             .traits = traits_of(&decoded),
                             .flow = (uint8_t)flow_of(&decoded)};
    memcpy(insn->bytes, bytes, decoded.length);
    for (unsigned i = 0; i < decoded.operand_count; i++) {
        if (operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER)
            note_register(&operands[i], insn);
        else if (operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
            note_memory(&decoded, &operands[i], insn);
    }
    insn->gprs_replaced = replaced_by(&decoded, operands);
    *form = form_of(&decoded, insn);
    zs_insn_set_target(insn, *form);
    return ZS_DECODE_OK;
}
