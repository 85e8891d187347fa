#include "code/disasm.h"

#include <Zydis/Zydis.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"

struct decoded {
    ZydisDecodedInstruction insn;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static bool decode(const uint8_t *bytes, size_t size, struct decoded *decoded)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return ZYAN_SUCCESS(
        ZydisDecoderDecodeFull(&decoder, bytes, size, &decoded->insn, decoded->operands));
}

/* Adds what objdump shows and Zydis does not: the star of every indirect branch, and where a
 * RIP-relative operand points. */
static void complete(const struct decoded *decoded, uint64_t address, char text[ZS_DISASM_SIZE])
{
    ZydisMnemonic mnemonic = decoded->insn.mnemonic;
    char *operand = strrchr(text, ' ');
    if ((mnemonic == ZYDIS_MNEMONIC_CALL || mnemonic == ZYDIS_MNEMONIC_JMP) &&
        decoded->operands[0].type != ZYDIS_OPERAND_TYPE_IMMEDIATE && operand &&
        !strchr(text, '*') && strlen(text) + 1 < ZS_DISASM_SIZE) {
        memmove(operand + 1, operand, strlen(operand) + 1);
        operand[1] = '*';
    }
    for (size_t i = 0; i < decoded->insn.operand_count_visible; i++) {
        const ZydisDecodedOperand *memory = &decoded->operands[i];
        if (memory->type == ZYDIS_OPERAND_TYPE_MEMORY && memory->mem.base == ZYDIS_REGISTER_RIP)
            snprintf(text + strlen(text), ZS_DISASM_SIZE - strlen(text), "  # 0x%" PRIx64,
                     address + decoded->insn.length + (uint64_t)memory->mem.disp.value);
    }
}

size_t zs_disasm(const uint8_t *bytes, size_t size, uint64_t address, char text[ZS_DISASM_SIZE])
{
    static const ZydisFormatterProperty unpadded[] = {ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
                                                      ZYDIS_FORMATTER_PROP_DISP_PADDING,
                                                      ZYDIS_FORMATTER_PROP_IMM_PADDING};
    ZydisFormatter formatter;
    ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_ATT);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_FORCE_RELATIVE_RIPREL, ZYAN_TRUE);
    for (size_t i = 0; i < ZYAN_ARRAY_LENGTH(unpadded); i++)
        ZydisFormatterSetProperty(&formatter, unpadded[i], ZYDIS_PADDING_DISABLED);

    struct decoded decoded;
    if (decode(bytes, size, &decoded) &&
        ZYAN_SUCCESS(ZydisFormatterFormatInstruction(&formatter, &decoded.insn, decoded.operands,
                                                     decoded.insn.operand_count_visible, text,
                                                     ZS_DISASM_SIZE, address, NULL))) {
        complete(&decoded, address, text);
        return decoded.insn.length;
    }
    snprintf(text, ZS_DISASM_SIZE, "(bad)");
    return 0;
}

bool zs_disasm_is_filler(const uint8_t *bytes, size_t size)
{
    struct decoded decoded;
    return decode(bytes, size, &decoded) && (decoded.insn.mnemonic == ZYDIS_MNEMONIC_NOP ||
                                             decoded.insn.mnemonic == ZYDIS_MNEMONIC_INT3);
}

uint64_t zs_disasm_absolute_table(const uint8_t *bytes, size_t size)
{
    struct decoded decoded;
    if (!decode(bytes, size, &decoded))
        return 0;
    for (size_t i = 0; i < decoded.insn.operand_count_visible; i++) {
        const ZydisDecodedOperand *operand = &decoded.operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
            operand->mem.base == ZYDIS_REGISTER_NONE && operand->mem.scale == sizeof(uint64_t))
            return (uint64_t)operand->mem.disp.value;
    }
    return 0;
}

uint64_t zs_disasm_alignment(const uint8_t *bytes, size_t size)
{
    struct decoded decoded;
    if (!decode(bytes, size, &decoded) || decoded.insn.mnemonic != ZYDIS_MNEMONIC_AND ||
        decoded.insn.operand_width != 64 ||
        decoded.operands[1].type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return 0;
    uint64_t unit = -decoded.operands[1].imm.value.u;
    return unit & (unit - 1) ? 0 : unit;
}

bool zs_disasm_divides(const uint8_t *bytes, size_t size)
{
    struct decoded decoded;
    if (!decode(bytes, size, &decoded))
        return false;
    const char *name = ZydisMnemonicGetString(decoded.insn.mnemonic);
    return strstr(name, "div") || (strstr(name, "sqrt") && !strstr(name, "rsqrt"));
}

bool zs_disasm_moves_line(const uint8_t *bytes, size_t size)
{
    static const char *const stems[] = {"prefetch", "gatherpf", "scatterpf",
                                        "clflush",  "clwb",     "cldemote"};
    struct decoded decoded;
    if (!decode(bytes, size, &decoded))
        return false;
    const char *name = ZydisMnemonicGetString(decoded.insn.mnemonic);
    for (size_t i = 0; i < ZS_COUNT(stems); i++)
        if (strstr(name, stems[i]))
            return true;
    return false;
}

bool zs_disasm_switches_stack(const uint8_t *bytes, size_t size)
{
    /* This is asked of every instruction in a trace, so rule most out without decoding. */
    enum { MOV_TO_RM = 0x89, MOV_FROM_RM = 0x8b, FIELD_MASK = 7, REG_SHIFT = 3, RSP = 4 };
    if (size < 3 || !((bytes[1] == MOV_TO_RM && (bytes[2] & FIELD_MASK) == RSP) ||
                      (bytes[1] == MOV_FROM_RM && (bytes[2] >> REG_SHIFT & FIELD_MASK) == RSP)))
        return false;
    struct decoded decoded;
    const ZydisDecodedOperand *to = &decoded.operands[0], *from = &decoded.operands[1];
    return decode(bytes, size, &decoded) && decoded.insn.mnemonic == ZYDIS_MNEMONIC_MOV &&
           to->type == ZYDIS_OPERAND_TYPE_REGISTER && to->reg.value == ZYDIS_REGISTER_RSP &&
           !(from->type == ZYDIS_OPERAND_TYPE_REGISTER && from->reg.value == ZYDIS_REGISTER_RBP);
}
