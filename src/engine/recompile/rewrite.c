#include "engine/recompile/rewrite.h"

#include <string.h>

#include "engine/recompile/encoding.h"

struct prefixes {
    size_t length;
    unsigned rex; /* its four bits, if it comes last */
    bool narrow, short_address, fs;
};

static struct prefixes prefixes_of(const struct zs_insn *insn)
{
    static const uint8_t legacy[] = {
        PREFIX_ES,   PREFIX_CS,           PREFIX_SS,           PREFIX_DS,  PREFIX_FS,   PREFIX_GS,
        PREFIX_LOCK, PREFIX_OPERAND_SIZE, PREFIX_ADDRESS_SIZE, PREFIX_REP, PREFIX_REPNE};
    struct prefixes found = {0};
    for (; found.length + 1 < insn->length; found.length++) {
        uint8_t byte = insn->bytes[found.length];
        bool is_rex = (byte & ~REX_BITS) == PREFIX_REX;
        if (!is_rex && !memchr(legacy, byte, sizeof legacy))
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

void zs_rewrite_near(struct zs_code *code, const struct zs_insn *insn)
{
    uint8_t *copy = code->at;
    zs_emit_bytes(code, insn->bytes, insn->length);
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
