/* Follows registers along a path, so that one which only moves by a constant is captured once. */
#include <string.h>

#include "code/access_private.h"

static struct term moved(struct term term, uint64_t distance)
{
    term.offset += distance;
    return term;
}

/* What the instruction leaves in its first operand, a 64-bit register, if that can be told. */
static struct term result_of(const struct planner *planner, struct term old)
{
    const ZydisDecodedOperand *source = &planner->operands[1];
    bool immediate = source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    const struct term unknown = {0}, zero = {.known = true, .value = ZS_NO_VALUE};
    switch (planner->decoded.mnemonic) {
    case ZYDIS_MNEMONIC_ADD:
        return immediate ? moved(old, source->imm.value.u) : unknown;
    case ZYDIS_MNEMONIC_SUB:
        return immediate ? moved(old, -source->imm.value.u) : unknown;
    case ZYDIS_MNEMONIC_INC:
        return moved(old, 1);
    case ZYDIS_MNEMONIC_DEC:
        return moved(old, UINT64_MAX);
    case ZYDIS_MNEMONIC_MOV:
        if (source->type == ZYDIS_OPERAND_TYPE_REGISTER && is_gpr64(source->reg.value))
            return planner->gprs[gpr_of(source->reg.value)];
        return immediate ? moved(zero, source->imm.value.u) : unknown;
    case ZYDIS_MNEMONIC_LEA:
        /* An address from rip is no constant, since processes share plans. */
        if (is_gpr64(source->mem.base) && source->mem.index == ZYDIS_REGISTER_NONE)
            return moved(planner->gprs[gpr_of(source->mem.base)], (uint64_t)source->mem.disp.value);
        return unknown;
    default:
        return unknown;
    }
}

/* The stack pointer afterwards, unless the instruction names it as its destination. */
static struct term stack_pointer_of(const struct planner *planner)
{
    const ZydisDecodedInstruction *decoded = &planner->decoded;
    struct term rsp = planner->gprs[ZS_RSP];
    const ZydisDecodedOperand *first = &planner->operands[0];
    if (decoded->operand_width != 64)
        return (struct term){0};
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_CALL:
        return moved(rsp, -sizeof(uint64_t));
    case ZYDIS_MNEMONIC_POP:
        return moved(rsp, sizeof(uint64_t));
    case ZYDIS_MNEMONIC_RET:
        return moved(rsp,
                     sizeof(uint64_t) +
                         (first->type == ZYDIS_OPERAND_TYPE_IMMEDIATE ? first->imm.value.u : 0));
    case ZYDIS_MNEMONIC_LEAVE:
        return moved(planner->gprs[ZS_RBP], sizeof(uint64_t));
    default:
        return (struct term){0};
    }
}

void zs_planner_forget_registers(struct planner *planner)
{
    memset(planner->gprs, 0, sizeof planner->gprs);
    planner->fs_base.known = false;
}

/* Zydis does not report that cmps and scas move their pointers. */
static bool may_change_anything(const struct planner *planner)
{
    const ZydisDecodedInstruction *decoded = &planner->decoded;
    for (size_t i = 0; i < decoded->operand_count; i++)
        if (planner->operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER &&
            planner->operands[i].reg.value == ZYDIS_REGISTER_FS)
            return true;
    return planner->insn->flow == ZS_FLOW_SYSCALL || planner->insn->flow == ZS_FLOW_FAR ||
           decoded->mnemonic == ZYDIS_MNEMONIC_WRFSBASE ||
           decoded->meta.category == ZYDIS_CATEGORY_STRINGOP;
}

void zs_planner_follow_registers(struct planner *planner)
{
    if (may_change_anything(planner)) {
        zs_planner_forget_registers(planner);
        return;
    }
    const ZydisDecodedOperand *target = &planner->operands[0];
    bool names_target = target->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                        target->visibility != ZYDIS_OPERAND_VISIBILITY_HIDDEN &&
                        (target->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) &&
                        is_gpr64(target->reg.value);
    uint8_t gpr = names_target ? gpr_of(target->reg.value) : ZS_RSP;
    struct term rsp = stack_pointer_of(planner);
    struct term result = names_target ? result_of(planner, planner->gprs[gpr]) : rsp;
    for (unsigned i = 0; i < GPR_COUNT; i++)
        if (planner->insn->gprs_written >> i & 1)
            planner->gprs[i] = i == gpr ? result : i == ZS_RSP ? rsp : (struct term){0};
}
