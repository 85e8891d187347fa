#include "engine/recompile/misaligned.h"

#include <Zydis/Zydis.h>
#include <string.h>

static unsigned long long *field_of(struct user_regs_struct *registers, ZydisRegister reg)
{
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
    return zs_register(registers, (unsigned)(whole - ZYDIS_REGISTER_RAX));
}

/* With `registers` at the next instruction. */
static uint64_t address_of(const ZydisDecodedOperand *memory, struct user_regs_struct *registers)
{
    uint64_t base = memory->mem.base == ZYDIS_REGISTER_RIP ? registers->rip
                                                           : *field_of(registers, memory->mem.base);
    return base + (uint64_t)memory->mem.disp.value;
}

/* All that follows asks only whether they are equal. */
static void compare_code(const struct zs_memory *memory, const ZydisDecodedOperand *operands,
                         struct user_regs_struct *registers)
{
    enum { ZERO_FLAG = 0x40 };
    bool has_constant = operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    const ZydisDecodedOperand *code = &operands[!has_constant];
    uint64_t expected = has_constant ? operands[1].imm.value.u : registers->r10, found = 0;
    zs_memory_read(memory, address_of(code, registers), &found, code->size / 8U);
    registers->eflags &= ~(uint64_t)ZERO_FLAG;
    registers->eflags |= memcmp(&found, &expected, code->size / 8U) == 0 ? ZERO_FLAG : 0;
}

bool zs_misaligned_emulate(struct zs_code_cache *cache, struct user_regs_struct *registers)
{
    const struct zs_arena *arena = zs_code_cache_arena_at(cache, registers->rip);
    struct zs_mark mark;
    ZydisDisassembledInstruction insn;
    if (!arena || !zs_arena_state_at(arena, registers->rip, &mark) ||
        !ZYAN_SUCCESS(ZydisDisassembleIntel(ZYDIS_MACHINE_MODE_LONG_64, registers->rip,
                                            zs_arena_code_at(arena, registers->rip).at,
                                            ZS_INSN_MAX_LENGTH, &insn)))
        return false;
    const ZydisDecodedOperand *operands = insn.operands;
    bool stores_value =
        insn.info.mnemonic == ZYDIS_MNEMONIC_MOV && operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY &&
        operands[0].mem.base == ZYDIS_REGISTER_R11 && !(mark.flags & ZS_MARK_APP_R11);
    if (!stores_value && !(mark.flags & ZS_MARK_FLAGS_IN_AX))
        return false;
    registers->rip += insn.info.length;
    if (stores_value)
        zs_memory_write(&cache->space->memory, address_of(&operands[0], registers),
                        field_of(registers, operands[1].reg.value), sizeof(uint64_t));
    else
        compare_code(&cache->space->memory, operands, registers);
    return true;
}
