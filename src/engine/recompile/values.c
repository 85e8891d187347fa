/* Stores the register values that an access plan asks for, after the record's id. */
#include "engine/recompile/fragment.h"

#include <Zydis/Zydis.h>
#include <asm/hwcap2.h>
#include <sys/auxv.h>

#include "engine/recompile/encoding.h"

enum { LEGACY_VECTORS = 16, XMM_VALUES = 2, YMM_VALUES = 4 };

static ZydisMnemonic store_for(const struct zs_capture *capture)
{
    if (capture->kind == ZS_CAPTURE_MASK)
        return capture->mask_bits == 64 ? ZYDIS_MNEMONIC_KMOVQ : ZYDIS_MNEMONIC_KMOVW;
    if (capture->reg >= LEGACY_VECTORS || capture->values > YMM_VALUES)
        return ZYDIS_MNEMONIC_VMOVDQU64;
    return capture->values == XMM_VALUES ? ZYDIS_MNEMONIC_MOVDQU : ZYDIS_MNEMONIC_VMOVDQU;
}

static void store_extended(struct zs_fragment *fragment, const struct zs_capture *capture,
                           struct zs_operand to)
{
    bool mask = capture->kind == ZS_CAPTURE_MASK;
    ZydisRegister first = mask                            ? ZYDIS_REGISTER_K0
                          : capture->values == XMM_VALUES ? ZYDIS_REGISTER_XMM0
                          : capture->values == YMM_VALUES ? ZYDIS_REGISTER_YMM0
                                                          : ZYDIS_REGISTER_ZMM0;
    ZydisEncoderRequest request = {.machine_mode = ZYDIS_MACHINE_MODE_LONG_64,
                                   .mnemonic = store_for(capture)};
    ZydisEncoderOperand *operand = request.operands;
    operand->type = ZYDIS_OPERAND_TYPE_MEMORY;
    operand->mem.base = ZYDIS_REGISTER_R11;
    operand->mem.displacement = to.offset;
    operand->mem.size =
        (ZyanU16)(mask ? capture->mask_bits / 8U : capture->values * sizeof(uint64_t));
    if (request.mnemonic == ZYDIS_MNEMONIC_VMOVDQU64) {
        (++operand)->type = ZYDIS_OPERAND_TYPE_REGISTER;
        operand->reg.value = ZYDIS_REGISTER_K0;
    }
    (++operand)->type = ZYDIS_OPERAND_TYPE_REGISTER;
    operand->reg.value = first + capture->reg;
    request.operand_count = (ZyanU8)(operand - request.operands + 1);

    uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
    ZyanUSize size = sizeof bytes;
    if (ZYAN_SUCCESS(ZydisEncoderEncodeInstruction(&request, bytes, &size)))
        zs_emit_bytes(fragment->code, bytes, size);
    else
        fragment->cache->exhausted = true;
}

static void load_fs_base(struct zs_code *code, unsigned reg)
{
    if (getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE) {
        zs_emit_read_fs_base(code, reg);
        return;
    }
    /* By the ABI, a thread's first word of FS points at itself. */
    zs_emit_bytes(code, &(uint8_t){PREFIX_FS}, 1);
    zs_emit_load(code, reg, zs_at(ZS_NO_GPR, 0), sizeof(uint64_t));
}

/* Readers pass over a stamp that goes back in time. */
static void store_lost_stamp(struct zs_fragment *fragment, struct zs_operand to)
{
    to.offset += (int64_t)sizeof(uint32_t);
    zs_emit_store_word(fragment->code, to, 0);
}

/* The fence keeps the reading behind all that came before it. Each half is stored with four zero
 * bytes after it, where the next value has yet to go. */
static void store_clock(struct zs_fragment *fragment, struct zs_operand to)
{
    static const uint8_t lfence[] = {0x0f, 0xae, 0xe8}, rdtsc[] = {0x0f, 0x31};
    struct zs_code *code = fragment->code;
    if (!fragment->cache->space->session->clock.reads_tsc) {
        store_lost_stamp(fragment, to);
        return;
    }
    zs_emit_store(code, zs_block(ZS_BLOCK_RAX), ZS_RAX);
    zs_emit_store(code, zs_block(ZS_BLOCK_RDX), ZS_RDX);
    fragment->state.reg = ZS_NO_GPR;
    fragment->state.flags |= ZS_MARK_SPILLED_BASE;
    zs_fragment_mark(fragment);
    zs_emit_bytes(code, lfence, sizeof lfence);
    zs_emit_bytes(code, rdtsc, sizeof rdtsc);
    zs_emit_store(code, to, ZS_RAX);
    zs_emit_store(code, zs_at(to.base, to.offset + (int64_t)sizeof(uint32_t)), ZS_RDX);
    zs_emit_load(code, ZS_RAX, zs_block(ZS_BLOCK_RAX), sizeof(uint64_t));
    zs_emit_load(code, ZS_RDX, zs_block(ZS_BLOCK_RDX), sizeof(uint64_t));
    fragment->state.flags &= (uint16_t)~ZS_MARK_SPILLED_BASE;
    zs_fragment_mark(fragment);
}

static void take(struct zs_fragment *fragment)
{
    const struct zs_capture *capture = &fragment->plan->captures[fragment->next_capture++];
    struct zs_operand to = zs_value_operand(fragment->next_value);
    fragment->next_value += capture->values;
    zs_fragment_use_cursor(fragment);
    if (capture->kind == ZS_CAPTURE_MASK || capture->kind == ZS_CAPTURE_VECTOR) {
        store_extended(fragment, capture, to);
    } else if (capture->kind == ZS_CAPTURE_CLOCK) {
        store_clock(fragment, to);
    } else if (capture->kind == ZS_CAPTURE_GPR && capture->reg != ZS_R11) {
        if (capture->reg == ZS_R10)
            zs_fragment_load_r10(fragment);
        zs_emit_store(fragment->code, to, capture->reg);
    } else {
        zs_fragment_spill_rcx(fragment);
        if (capture->kind == ZS_CAPTURE_GPR)
            zs_emit_load(fragment->code, ZS_RCX, zs_block(ZS_BLOCK_APP_R11), sizeof(uint64_t));
        else
            load_fs_base(fragment->code, ZS_RCX);
        zs_emit_store(fragment->code, to, ZS_RCX);
        zs_fragment_restore_rcx(fragment);
    }
}

static const struct zs_capture *next_of(const struct zs_fragment *fragment, size_t index)
{
    const struct zs_access_plan *plan = fragment->plan;
    return plan && fragment->next_capture < plan->capture_count &&
                   plan->captures[fragment->next_capture].insn == index
               ? &plan->captures[fragment->next_capture]
               : NULL;
}

void zs_values_before(struct zs_fragment *fragment, size_t index)
{
    const struct zs_capture *next;
    while ((next = next_of(fragment, index)) && !next->after)
        take(fragment);
    /* A thread that stops before the second stamp is whole leaves one that readers know as lost. */
    if (next && next->kind == ZS_CAPTURE_CLOCK)
        store_lost_stamp(fragment, zs_value_operand(fragment->next_value));
}

void zs_values_after(struct zs_fragment *fragment, size_t index)
{
    const struct zs_capture *capture = next_of(fragment, index);
    if (!capture)
        return;
    if (capture->kind == ZS_CAPTURE_CLOCK) {
        take(fragment);
        return;
    }
    fragment->state.reg = capture->reg;
    fragment->state.flags |= ZS_MARK_OWES_VALUE;
    zs_fragment_mark(fragment);
    take(fragment);
    fragment->state.flags &= (uint16_t)~ZS_MARK_OWES_VALUE;
    zs_fragment_mark(fragment);
}
