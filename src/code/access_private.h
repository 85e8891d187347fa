/* What the files that build an access plan share. */
#ifndef ZS_CODE_ACCESS_PRIVATE_H
#define ZS_CODE_ACCESS_PRIVATE_H

#include <Zydis/Zydis.h>

#include "code/access.h"

enum { GPR_COUNT = 16 };

/* A register is a captured value (or nothing, for a constant) plus an offset. */
struct term {
    bool known;
    uint16_t value;
    uint64_t offset;
};

struct planner {
    struct zs_access_plan *plan;
    uint16_t value_count;
    struct term gprs[GPR_COUNT], fs_base;

    /* The instruction at hand. */
    uint8_t index;
    const struct zs_insn *insn;
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static inline uint8_t gpr_of(ZydisRegister reg)
{
    return (uint8_t)(ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg) -
                     ZYDIS_REGISTER_RAX);
}

static inline bool is_gpr64(ZydisRegister reg)
{
    return reg >= ZYDIS_REGISTER_RAX && reg <= ZYDIS_REGISTER_R15;
}

/* access_registers.c. The first moves the terms past the instruction at hand. */
void zs_planner_follow_registers(struct planner *planner);
void zs_planner_forget_registers(struct planner *planner);

#endif
