#include "model/classify.h"

#include <fnmatch.h>
#include <string.h>

#include "base/util.h"

/* Mnemonics are regular enough to match by name, which also covers the forms that newer extensions
 * add. Patterns are extended globs. The first match counts. */
struct rule {
    const char *pattern;
    enum zs_class class;
};

static const struct rule integer_rules[] = {
    {"@(mov|movzx|movsx|movsxd|xchg)", ZS_CLASS_MOVE},
    {"@(add|sub|cmp|test|and|or|xor|inc|dec|neg|not|lea|adc|sbb|adcx|adox|andn)", ZS_CLASS_ALU},
    {"@(j*|call|ret|loop*)", ZS_CLASS_BRANCH},
    {"@(push|pop|nop|endbr*|prefetch*|vzero*|movnti|[sl]fence|rdssp?|cld|std)", ZS_CLASS_NONE},
    {"@(s[ah][lr]?(x)|ro[lr]?(x)|rc[lr]|bt?([crs])|bextr)", ZS_CLASS_SHIFT},
    {"@(cmov*|set*)", ZS_CLASS_SELECT},
    {"@(bswap|movbe|bls*|bzhi|c[bwdq][wdqo]?(e)|leave|stc|clc|cmc|[ls]ahf|xadd|cmpxchg)",
     ZS_CLASS_ALU},
    {"@(movs|stos|lods|scas|cmps)[bwdq]", ZS_CLASS_ALU},
    {"imul", ZS_CLASS_MULTIPLY},
    {"mul?(x)", ZS_CLASS_WIDE_MULTIPLY},
    {"?(i)div", ZS_CLASS_DIVIDE_64},
    {"@(popcnt|lzcnt)", ZS_CLASS_POPULATION},
    {"tzcnt", ZS_CLASS_ZERO_COUNT},
    {"bs[fr]", ZS_CLASS_BIT_SCAN},
    {"@(pdep|pext)", ZS_CLASS_DEPOSIT},
    {"crc32", ZS_CLASS_CRC},
    {"sh[lr]d", ZS_CLASS_DOUBLE_SHIFT},
    {"mfence", ZS_CLASS_FENCE},
    {"pause", ZS_CLASS_PAUSE},
    {"rdtsc?(p)", ZS_CLASS_TIMESTAMP},
    {"@(syscall|sysenter|int|int3)", ZS_CLASS_KERNEL},
};

/* Without the leading v of the VEX and EVEX forms. */
static const struct rule vector_rules[] = {
    {"@(mov[au]p[sd]|movdq[au]*|movnt*|lddqu)", ZS_CLASS_VECTOR_MOVE},
    {"@(add|sub|addsub)[ps][sd]", ZS_CLASS_FLOAT_ADD},
    {"mul[ps][sd]", ZS_CLASS_FLOAT_MULTIPLY},
    {"f?(n)m@(add|sub)*", ZS_CLASS_FLOAT_FUSED},
    {"@(min|max|cmp)[ps][sd]", ZS_CLASS_FLOAT_COMPARE},
    {"div[ps]s", ZS_CLASS_SINGLE_DIVIDE},
    {"div[ps]d", ZS_CLASS_DOUBLE_DIVIDE},
    {"sqrt[ps]s", ZS_CLASS_SINGLE_ROOT},
    {"sqrt[ps]d", ZS_CLASS_DOUBLE_ROOT},
    {"@(cvt*|round*|rndscale*|rcp*|rsqrt*)", ZS_CLASS_CONVERT},
    {"@(?(u)comis[sd]|ptest|testp[sd])", ZS_CLASS_FLOAT_TEST},
    {"pcmp[ei]str[im]", ZS_CLASS_STRING_COMPARE},
    {"aes@(enc|dec)?(last)", ZS_CLASS_AES},
    {"pclmulqdq", ZS_CLASS_CARRYLESS},
    {"sha@(1|256)*", ZS_CLASS_SHA},
    {"?(p)@(gather|scatter)[dq]*", ZS_CLASS_GATHER},
    {"@(?(p)h@(add|sub)*|dpp[sd])", ZS_CLASS_HORIZONTAL},
    {"@(pmul*|pmadd*|psadbw|pdp*)", ZS_CLASS_VECTOR_MULTIPLY},
    {"@(ps@(ll|rl|ra)*|pro[lr]*)", ZS_CLASS_VECTOR_SHIFT},
    {"@(pshuf*|shufp[sd]|?(p)unpck*|pack*|palignr|permil*|insert*|extractps|pinsr*|pextr*)",
     ZS_CLASS_SHUFFLE},
    {"@(mov@(hl|lh|h|l)p[sd]|mov@(d|sh|sl)dup|pmov[sz]x*|?(p)broadcast*)", ZS_CLASS_SHUFFLE},
    {"@(perm*|extract*|shuf*|align*|?(p)compress*|?(p)expand*)", ZS_CLASS_PERMUTE},
    {"@(p@(add|sub|cmp|min|max|avg|abs|sign|ternlog|testm|testnm|mov)*|?(p)blend*|?(p)maskmov*)",
     ZS_CLASS_VECTOR_ALU},
    {"@(?(p)@(and|or|xor)*|mov@(ss|sd|d|q|mskps|mskpd)|k*)", ZS_CLASS_VECTOR_ALU},
};

static enum zs_class match(const struct rule *rules, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (fnmatch(rules[i].pattern, name, FNM_EXTMATCH) == 0)
            return rules[i].class;
    return ZS_CLASS_UNKNOWN;
}

static enum zs_class classify_vector(const char *name, struct zs_operand_kinds kinds)
{
    name += name[0] == 'v';
    enum zs_class class = match(vector_rules, ZS_COUNT(vector_rules), name);
    if (kinds.general && class == ZS_CLASS_CONVERT)
        return ZS_CLASS_TRANSFER_CONVERT;
    if (kinds.general && (class == ZS_CLASS_VECTOR_ALU || class == ZS_CLASS_SHUFFLE))
        return ZS_CLASS_TRANSFER;
    bool only_moves = class == ZS_CLASS_VECTOR_MOVE ||
                      fnmatch("@(mov@(ss|sd|d|q|ddup)|broadcast*)", name, FNM_EXTMATCH) == 0;
    return kinds.memory && only_moves ? ZS_CLASS_NONE : class;
}

/* Only a whole register copied to another can be done by renaming. */
static enum zs_class classify_move(const ZydisDecodedInstruction *insn,
                                   const ZydisDecodedOperand *operands, bool memory)
{
    if (memory)
        return insn->mnemonic == ZYDIS_MNEMONIC_XCHG ? ZS_CLASS_ATOMIC : ZS_CLASS_NONE;
    bool copies = insn->mnemonic == ZYDIS_MNEMONIC_MOV && insn->operand_width >= 32 &&
                  operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER;
    return copies ? ZS_CLASS_MOVE : ZS_CLASS_ALU;
}

static bool is_complex_address(const ZydisDecodedOperandMem *address)
{
    return address->index != ZYDIS_REGISTER_NONE && address->base != ZYDIS_REGISTER_NONE &&
           address->disp.has_displacement;
}

enum zs_class zs_classify(const ZydisDecodedInstruction *insn, const ZydisDecodedOperand *operands,
                          struct zs_operand_kinds kinds)
{
    const char *name = ZydisMnemonicGetString(insn->mnemonic);
    if (insn->attributes & ZYDIS_ATTRIB_HAS_LOCK)
        return ZS_CLASS_ATOMIC;
    if (insn->meta.category == ZYDIS_CATEGORY_STRINGOP &&
        insn->attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE))
        return strncmp(name, "movs", 4) == 0 || strncmp(name, "stos", 4) == 0 ? ZS_CLASS_STRING
                                                                              : ZS_CLASS_UNKNOWN;
    if (kinds.vector)
        return classify_vector(name, kinds);

    enum zs_class class = match(integer_rules, ZS_COUNT(integer_rules), name);
    if (class == ZS_CLASS_MOVE)
        return classify_move(insn, operands, kinds.memory);
    if (class == ZS_CLASS_MULTIPLY && insn->operand_count_visible == 1)
        return ZS_CLASS_WIDE_MULTIPLY;
    if (class == ZS_CLASS_DIVIDE_64 && insn->operand_width < 64)
        return ZS_CLASS_DIVIDE_32;
    if (insn->mnemonic == ZYDIS_MNEMONIC_LEA && is_complex_address(&operands[1].mem))
        return ZS_CLASS_ADDRESS;
    return class;
}
