#include "engine/recompile/misaligned.h"

#include <Zydis/Zydis.h>

static unsigned long long *field_of(struct user_regs_struct *registers, ZydisRegister reg)
{
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
    return zs_register(registers, (unsigned)(whole - ZYDIS_REGISTER_RAX));
}

bool zs_misaligned_emulate(struct zs_code_cache *cache, struct user_regs_struct *registers)
{
    const struct zs_arena *arena = zs_code_cache_arena_at(cache, registers->rip);
    struct zs_mark mark;
    ZydisDisassembledInstruction insn;
    if (!arena || !zs_arena_state_at(arena, registers->rip, &mark) ||
        !ZYAN_SUCCESS(
            ZydisDisassembleIntel(ZYDIS_MACHINE_MODE_LONG_64, registers->rip,
                                  arena->window.view + (registers->rip - arena->window.address),
                                  ZS_INSN_MAX_LENGTH, &insn)) ||
        (insn.info.mnemonic != ZYDIS_MNEMONIC_MOV && insn.info.mnemonic != ZYDIS_MNEMONIC_MOVZX))
        return false;
    bool stores = insn.operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY;
    const ZydisDecodedOperand *memory = &insn.operands[!stores], *reg = &insn.operands[stores];
    bool ours = stores ? memory->mem.base == ZYDIS_REGISTER_R11 && !(mark.flags & ZS_MARK_APP_R11)
                       : (mark.flags & ZS_MARK_READS_CODE) != 0;
    if (!ours)
        return false;

    registers->rip += insn.info.length;
    uint64_t base = memory->mem.base == ZYDIS_REGISTER_RIP ? registers->rip
                                                           : *field_of(registers, memory->mem.base);
    uint64_t address = base + (uint64_t)memory->mem.disp.value;
    unsigned long long *value = field_of(registers, reg->reg.value);
    if (stores) {
        zs_memory_write(&cache->space->memory, address, value, sizeof *value);
    } else {
        *value = 0;
        zs_memory_read(&cache->space->memory, address, value, memory->size / 8U);
    }
    return true;
}
