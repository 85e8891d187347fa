#include "code/disasm.h"

#include <Zydis/Zydis.h>
#include <stdio.h>

size_t zs_disasm(const uint8_t *bytes, size_t size, uint64_t address, char text[ZS_DISASM_SIZE])
{
    static const ZydisFormatterProperty unpadded[] = {ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
                                                      ZYDIS_FORMATTER_PROP_DISP_PADDING,
                                                      ZYDIS_FORMATTER_PROP_IMM_PADDING};
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisFormatter formatter;
    ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_ATT);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
    for (size_t i = 0; i < ZYAN_ARRAY_LENGTH(unpadded); i++)
        ZydisFormatterSetProperty(&formatter, unpadded[i], ZYDIS_PADDING_DISABLED);

    ZydisDecodedInstruction insn;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    if (ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, &insn, operands)) &&
        ZYAN_SUCCESS(ZydisFormatterFormatInstruction(&formatter, &insn, operands,
                                                     insn.operand_count_visible, text,
                                                     ZS_DISASM_SIZE, address, NULL)))
        return insn.length;
    snprintf(text, ZS_DISASM_SIZE, "(bad)");
    return 0;
}
