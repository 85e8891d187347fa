#include "engine/recompile/rewrite.h"

#include <string.h>

#include "engine/recompile/encoding.h"

struct prefixes {
    size_t length;
    unsigned rex; /* its four bits, if it comes last */
    bool narrow, short_address, fs;
};

static bool is_legacy_prefix(uint8_t byte)
{
    static const bool legacy[UINT8_MAX + 1] = {
        [PREFIX_ES] = true,           [PREFIX_CS] = true,          [PREFIX_SS] = true,
        [PREFIX_DS] = true,           [PREFIX_FS] = true,          [PREFIX_GS] = true,
        [PREFIX_LOCK] = true,         [PREFIX_REP] = true,         [PREFIX_REPNE] = true,
        [PREFIX_OPERAND_SIZE] = true, [PREFIX_ADDRESS_SIZE] = true};
    return legacy[byte];
}

static inline struct prefixes prefixes_of(const struct zs_insn *insn)
{
    struct prefixes found = {0};
    for (; found.length + 1 < insn->length; found.length++) {
        uint8_t byte = insn->bytes[found.length];
        bool is_rex = (byte & ~REX_BITS) == PREFIX_REX;
        if (!is_rex && !is_legacy_prefix(byte))
            break;
        found.rex = is_rex ? byte & REX_BITS : 0U;
        found.narrow |= byte == PREFIX_OPERAND_SIZE;
        found.short_address |= byte == PREFIX_ADDRESS_SIZE;
        found.fs |= byte == PREFIX_FS;
    }
    return found;
}

bool zs_insn_is_narrow_branch(const struct zs_insn *insn)
{
    if (!zs_flow_is_branch(insn->flow))
        return false;
    struct prefixes prefixes = prefixes_of(insn);
    return prefixes.narrow && !(prefixes.rex & REX_W);
}

unsigned zs_insn_condition(const struct zs_insn *insn)
{
    const uint8_t *opcode = insn->bytes + prefixes_of(insn).length;
    if (*opcode >= OP_LOOP_WHILE_UNEQUAL)
        return ZS_ALWAYS;
    return opcode[*opcode == OP_ESCAPE] & CONDITION_BITS;
}

uint16_t zs_insn_popped_bytes(const struct zs_insn *insn)
{
    const uint8_t *opcode = insn->bytes + prefixes_of(insn).length;
    uint16_t count = 0;
    if (*opcode == OP_RETURN_AND_POP)
        memcpy(&count, opcode + 1, sizeof count);
    return count;
}

static bool is_push(const struct zs_insn *insn, struct prefixes prefixes)
{
    return !prefixes.narrow && insn->bytes[prefixes.length] / 8 == OP_PUSH / 8;
}

bool zs_insn_pushes_register(const struct zs_insn *insn)
{
    return is_push(insn, prefixes_of(insn));
}

bool zs_insn_stack_change(const struct zs_insn *insn, int64_t *change)
{
    enum { SLOT = sizeof(uint64_t) };
    *change = 0;
    if (!(insn->gprs_written >> ZS_RSP & 1))
        return true;
    struct prefixes prefixes = prefixes_of(insn);
    const uint8_t *opcode = insn->bytes + prefixes.length;
    if (zs_flow_is_call(insn->flow) || is_push(insn, prefixes)) {
        *change = -SLOT;
        return true;
    }
    if (insn->flow == ZS_FLOW_RETURN) {
        *change = SLOT + zs_insn_popped_bytes(insn);
        return true;
    }
    if (*opcode / 8 == OP_POP / 8) {
        *change = SLOT;
        return !prefixes.narrow && (*opcode != OP_POP + ZS_RSP || (prefixes.rex & REX_B));
    }
    if (prefixes.rex != REX_W || (*opcode != OP_ARITHMETIC_8 && *opcode != OP_ARITHMETIC_32))
        return false;
    int32_t amount = opcode[2] - (opcode[2] > INT8_MAX ? UINT8_MAX + 1 : 0);
    if (*opcode == OP_ARITHMETIC_32)
        memcpy(&amount, opcode + 2, sizeof amount);
    *change = amount;
    if (opcode[1] == zs_modrm(MOD_REGISTER, ARITHMETIC_ADD, ZS_RSP))
        return true;
    *change = -*change;
    return opcode[1] == zs_modrm(MOD_REGISTER, ARITHMETIC_SUBTRACT, ZS_RSP);
}

void zs_rewrite_near(struct zs_code *code, const struct zs_insn *insn)
{
    uint8_t *copy = code->at;
    memcpy(copy, insn->bytes, sizeof insn->bytes); /* quicker than just its length */
    code->at += insn->length;
    code->address += insn->length;
    if (insn->rip_offset) {
        uint32_t distance = (uint32_t)(insn->target - code->address);
        memcpy(copy + insn->rip_offset, &distance, sizeof distance);
    }
}

unsigned zs_insn_spare_base(const struct zs_insn *insn)
{
    /* cmpxchg16b, the greediest, leaves rsi and rdi. */
    static const uint8_t choices[] = {ZS_RSI, ZS_RDI, ZS_RBX, ZS_RDX, ZS_RAX};
    size_t i = 0;
    while (i + 1 < sizeof choices && zs_insn_uses(insn, choices[i]))
        i++;
    return choices[i];
}

void zs_rewrite_far(struct zs_code *code, const struct zs_insn *insn, unsigned base)
{
    uint8_t *copy = code->at, *modrm = copy + insn->rip_offset - 1;
    zs_emit_bytes(code, insn->bytes, insn->length);

    /* The bit that extends the base means nothing beside rip, so it may be set. */
    struct prefixes prefixes = prefixes_of(insn);
    uint8_t *opcode = copy + prefixes.length;
    if (prefixes.rex)
        opcode[-1] &= (uint8_t)~REX_B;
    else if (*opcode == PREFIX_VEX3 || *opcode == PREFIX_EVEX ||
             (*opcode == PREFIX_XOP && (opcode[1] & VEX_MAP) >= XOP_FIRST_MAP))
        opcode[1] |= VEX_NOT_B;
    *modrm = zs_modrm(MOD_OFFSET_32, zs_modrm_reg(*modrm), base);
    memset(copy + insn->rip_offset, 0, sizeof(uint32_t));
}

struct zs_code zs_rewrite_short_branch(struct zs_code *code, const struct zs_insn *insn)
{
    zs_emit_bytes(code, insn->bytes, insn->length);
    return (struct zs_code){code->at - 1, code->address - 1};
}

void zs_insn_as_load(const struct zs_insn *branch, unsigned reg, struct zs_insn *load)
{
    struct prefixes prefixes = prefixes_of(branch);
    const uint8_t *modrm = branch->bytes + prefixes.length + 1;
    size_t tail = branch->length - (prefixes.length + 2);
    *load = *branch;
    load->gprs_written = 0; /* of the program's */
    uint8_t *at = load->bytes;
    if (prefixes.fs)
        *at++ = PREFIX_FS;
    if (prefixes.short_address)
        *at++ = PREFIX_ADDRESS_SIZE;
    *at++ = (uint8_t)(PREFIX_REX | REX_W | (reg >= ZS_R8 ? REX_R : 0) |
                      (prefixes.rex & (REX_X | REX_B)));
    *at++ = OP_LOAD;
    *at++ = zs_modrm(zs_modrm_mod(*modrm), reg, *modrm);
    if (branch->rip_offset)
        load->rip_offset = (uint8_t)(at - load->bytes);
    memcpy(at, modrm + 1, tail);
    load->length = (uint8_t)((size_t)(at - load->bytes) + tail);
}
