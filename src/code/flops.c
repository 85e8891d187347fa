#include "code/flops.h"

#include <Zydis/Zydis.h>
#include <fnmatch.h>
#include <string.h>

#include "base/util.h"

/* Extended globs. Of a vector instruction they match the mnemonic without its leading v, whose last
 * two letters say packed or scalar, and the precision. */
struct rule {
    const char *pattern;
    enum zs_arithmetic arithmetic;
    uint8_t per_lane;
    uint8_t elements_per_lane; /* two for complex numbers, and for the pairs of a dot product */
};

static const struct rule vector_rules[] = {
    {"@(add|sub|addsub|hadd|hsub)[ps][hsd]", ZS_ADDS, 1, 1},
    {"mul[ps][hsd]", ZS_MULTIPLIES, 1, 1},
    {"f?(n)m@(add|sub|addsub|subadd)?(132|213|231)[ps][hsd]", ZS_FUSES, 2, 1},
    {"div[ps][hsd]", ZS_DIVIDES, 1, 1},
    {"sqrt[ps][hsd]", ZS_ROOTS, 1, 1},
    {"@(rcp|rsqrt)?(14|28)[ps][hsd]", ZS_ESTIMATES, 1, 1},
    {"dpp[sd]", ZS_FUSES, 2, 1},
    {"dpbf16ps", ZS_FUSES, 4, 2},
    {"f?(c)mulc[ps]h", ZS_FUSES, 6, 2},
    {"f?(c)maddc[ps]h", ZS_FUSES, 8, 2},
};

static const struct rule x87_rules[] = {
    {"f?(i)@(add|sub|subr)?(p)", ZS_ADDS, 1, 1},
    {"f?(i)mul?(p)", ZS_MULTIPLIES, 1, 1},
    {"f?(i)div?(r)?(p)", ZS_DIVIDES, 1, 1},
    {"f@(sqrt|sin|cos|sincos|ptan|patan|2xm1|yl2x|yl2xp1|prem|prem1)", ZS_ROOTS, 1, 1},
};

static const struct rule *match(const struct rule *rules, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (fnmatch(rules[i].pattern, name, FNM_EXTMATCH) == 0)
            return &rules[i];
    return NULL;
}

static struct zs_flops x87_flops(const char *name)
{
    const struct rule *rule = match(x87_rules, ZS_COUNT(x87_rules), name);
    if (!rule)
        return (struct zs_flops){0};
    return (struct zs_flops){
        .lanes = 1, .per_lane = 1, .precision = ZS_EXTENDED, .arithmetic = rule->arithmetic};
}

static enum zs_vector_width packed_width(const ZydisDecodedInstruction *insn)
{
    return insn->avx.vector_length == 512   ? ZS_BITS_512
           : insn->avx.vector_length == 256 ? ZS_BITS_256
                                            : ZS_BITS_128;
}

static struct zs_flops vector_flops(const ZydisDecodedInstruction *insn, const char *name)
{
    const struct rule *rule = match(vector_rules, ZS_COUNT(vector_rules), name);
    if (!rule)
        return (struct zs_flops){0};
    const char *suffix = name + strlen(name) - 2;
    struct zs_flops flops = {
        .lanes = 1,
        .per_lane = rule->per_lane,
        .precision = suffix[1] == 'h' || rule->elements_per_lane == 2 ? ZS_HALF
                     : suffix[1] == 's'                               ? ZS_SINGLE
                                                                      : ZS_DOUBLE,
        .arithmetic = rule->arithmetic,
        .masked =
            insn->avx.mask.reg >= ZYDIS_REGISTER_K1 && insn->avx.mask.reg <= ZYDIS_REGISTER_K7,
    };
    if (suffix[0] == 's')
        return flops;
    flops.width = packed_width(insn);
    flops.lanes = (uint8_t)(zs_vector_bits(flops.width) / zs_precision_bits(flops.precision) /
                            rule->elements_per_lane);
    return flops;
}

struct zs_flops zs_flops_decode(const uint8_t *bytes, size_t length)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction insn;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, length, &insn)))
        return (struct zs_flops){0};
    const char *name = ZydisMnemonicGetString(insn.mnemonic);
    if (insn.meta.category == ZYDIS_CATEGORY_X87_ALU)
        return x87_flops(name);
    if (insn.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT)
        return (struct zs_flops){0};
    return vector_flops(&insn, name + (name[0] == 'v'));
}
