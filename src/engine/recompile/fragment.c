#include "engine/recompile/fragment.h"

#include "engine/recompile/rewrite.h"

#define R10_BIT (1U << ZS_R10)
#define R11_BIT (1U << ZS_R11)

static void note_constant(struct zs_fragment *fragment, enum zs_constant_form form,
                          enum zs_relocation_kind if_wide)
{
    uint64_t end = fragment->code->address;
    if (form == ZS_CONSTANT_RELATIVE)
        zs_unit_note(fragment->unit, ZS_RELOCATE_DISTANCE, end - sizeof(uint32_t));
    else if (form == ZS_CONSTANT_WIDE)
        zs_unit_note(fragment->unit, if_wide, end - sizeof(uint64_t));
}

void zs_fragment_load_address(struct zs_fragment *fragment, unsigned reg, uint64_t address)
{
    note_constant(fragment, zs_emit_constant(fragment->code, reg, address), ZS_RELOCATE_ADDRESS);
}

static void set_flag(struct zs_fragment *fragment, unsigned flag, bool on)
{
    fragment->state.flags = (uint16_t)((fragment->state.flags & ~flag) | (on ? flag : 0));
    zs_fragment_mark(fragment);
}

void zs_fragment_advance(struct zs_fragment *fragment, uint64_t pc)
{
    fragment->state.executed++;
    fragment->state.pc = pc;
    zs_fragment_mark(fragment);
}

void zs_fragment_use_cursor(struct zs_fragment *fragment)
{
    if (!(fragment->state.flags & ZS_MARK_APP_R11))
        return;
    if (fragment->r11_changed)
        zs_emit_store(fragment->code, zs_block(ZS_BLOCK_APP_R11), ZS_R11);
    zs_emit_load(fragment->code, ZS_R11, zs_block(ZS_BLOCK_CURSOR), sizeof(uint64_t));
    fragment->r11_changed = false;
    set_flag(fragment, ZS_MARK_APP_R11, false);
}

static void lend_r11(struct zs_fragment *fragment, const struct zs_insn *insn)
{
    fragment->r11_changed |= (insn->gprs_written & R11_BIT) != 0;
    if (!(insn->gprs_used & R11_BIT) || (fragment->state.flags & ZS_MARK_APP_R11))
        return;
    if (!fragment->cursor_saved)
        zs_emit_store(fragment->code, zs_block(ZS_BLOCK_CURSOR), ZS_R11);
    fragment->cursor_saved = true;
    if (insn->gprs_replaced & R11_BIT)
        return;
    zs_emit_load(fragment->code, ZS_R11, zs_block(ZS_BLOCK_APP_R11), sizeof(uint64_t));
    set_flag(fragment, ZS_MARK_APP_R11, true);
}

void zs_fragment_load_r10(struct zs_fragment *fragment)
{
    if (!fragment->r10_loaded)
        zs_emit_load(fragment->code, ZS_R10, zs_block(ZS_BLOCK_APP_R10), sizeof(uint64_t));
    fragment->r10_loaded = true;
}

void zs_fragment_save_r10(struct zs_fragment *fragment)
{
    if (!(fragment->state.flags & ZS_MARK_APP_R10))
        return;
    zs_emit_store(fragment->code, zs_block(ZS_BLOCK_APP_R10), ZS_R10);
    set_flag(fragment, ZS_MARK_APP_R10, false);
}

void zs_fragment_borrow_r10(struct zs_fragment *fragment)
{
    zs_fragment_save_r10(fragment);
    fragment->r10_loaded = false;
}

void zs_fragment_spill_rcx(struct zs_fragment *fragment)
{
    if (fragment->state.flags & ZS_MARK_SPILLED_RCX)
        return;
    zs_emit_store(fragment->code, zs_block(ZS_BLOCK_SPILL_RCX), ZS_RCX);
    set_flag(fragment, ZS_MARK_SPILLED_RCX, true);
}

void zs_fragment_restore_rcx(struct zs_fragment *fragment)
{
    if (!(fragment->state.flags & ZS_MARK_SPILLED_RCX))
        return;
    zs_emit_load(fragment->code, ZS_RCX, zs_block(ZS_BLOCK_SPILL_RCX), sizeof(uint64_t));
    set_flag(fragment, ZS_MARK_SPILLED_RCX, false);
}

/* Returns a short branch that is taken unless rcx is what rcx_for_zero() gives. */
static struct zs_code unless_zero(struct zs_fragment *fragment)
{
    struct zs_code *code = fragment->code;
    if (fragment->cache->recompiler->has_fast_loop)
        return zs_emit_loop(code);
    struct zs_code if_so = zs_emit_jump_if_rcx_zero(code), if_not = zs_emit_short_jump(code);
    zs_aim_short(if_so, code->address);
    return if_not;
}

/* The loop instruction counts down before it tests. */
static uint64_t rcx_for_zero(const struct zs_fragment *fragment)
{
    return fragment->cache->recompiler->has_fast_loop ? 1 : 0;
}

struct zs_code zs_fragment_unless_complement(struct zs_fragment *fragment)
{
    struct zs_operand sum = zs_sum(ZS_RCX, ZS_R10);
    sum.offset = (int64_t)rcx_for_zero(fragment) + 1;
    zs_emit_lea(fragment->code, ZS_RCX, sum);
    return unless_zero(fragment);
}

struct zs_code zs_fragment_unless_r10_is(struct zs_fragment *fragment, uint64_t value)
{
    int64_t addend = (int64_t)(rcx_for_zero(fragment) - value);
    if (addend == (int32_t)addend) {
        zs_emit_lea(fragment->code, ZS_RCX, zs_at(ZS_R10, addend));
    } else {
        note_constant(fragment, zs_emit_constant(fragment->code, ZS_RCX, (uint64_t)addend),
                      ZS_RELOCATE_NEGATED);
        zs_emit_lea(fragment->code, ZS_RCX, zs_sum(ZS_RCX, ZS_R10));
    }
    return unless_zero(fragment);
}

void zs_fragment_spill(struct zs_fragment *fragment, unsigned base)
{
    zs_emit_store(fragment->code, zs_block(ZS_BLOCK_SPILL_BASE), base);
    fragment->state.reg = (uint8_t)base;
    set_flag(fragment, ZS_MARK_SPILLED_BASE, true);
}

void zs_fragment_unspill(struct zs_fragment *fragment)
{
    zs_emit_load(fragment->code, fragment->state.reg, zs_block(ZS_BLOCK_SPILL_BASE),
                 sizeof(uint64_t));
    set_flag(fragment, ZS_MARK_SPILLED_BASE, false);
}

void zs_fragment_save_flags(struct zs_fragment *fragment)
{
    zs_fragment_spill(fragment, ZS_RAX);
    zs_emit_save_flags(fragment->code);
    set_flag(fragment, ZS_MARK_FLAGS_IN_AX, true);
}

void zs_fragment_restore_flags(struct zs_fragment *fragment)
{
    if (!(fragment->state.flags & ZS_MARK_FLAGS_IN_AX))
        return;
    zs_emit_restore_flags(fragment->code);
    set_flag(fragment, ZS_MARK_FLAGS_IN_AX, false);
    zs_fragment_unspill(fragment);
}

/* Instructions that follow each other share a mark. */
static inline void count_as_copied(struct zs_fragment *fragment, const struct zs_insn *insn)
{
    struct zs_section *section = fragment->section;
    struct zs_mark *last = &section->marks.newest;
    if (section->start + last->offset + last->copied != fragment->code->address)
        zs_fragment_mark(fragment);
    last->copied += insn->length;
    fragment->state.executed++;
    fragment->state.pc = zs_insn_end(insn);
}

__attribute__((noinline)) static void copy_with_care(struct zs_fragment *fragment,
                                                     const struct zs_insn *insn, bool advance)
{
    bool far = insn->rip_offset && !zs_reaches(fragment->code->address, insn->target);
    unsigned base = far ? zs_insn_spare_base(insn) : ZS_NO_GPR;
    lend_r11(fragment, insn);
    if (insn->gprs_used & ~insn->gprs_replaced & R10_BIT)
        zs_fragment_load_r10(fragment);
    if (far) {
        zs_fragment_spill(fragment, base);
        zs_fragment_load_address(fragment, base, insn->target);
    }
    if (advance)
        count_as_copied(fragment, insn);
    if (insn->rip_offset && !far)
        zs_unit_note(fragment->unit, ZS_RELOCATE_DISTANCE,
                     fragment->code->address + insn->rip_offset);
    if (far)
        zs_rewrite_far(fragment->code, insn, base);
    else
        zs_rewrite_near(fragment->code, insn);

    unsigned taken_over = (insn->gprs_written & R10_BIT ? ZS_MARK_APP_R10 : 0U) |
                          (insn->gprs_written & R11_BIT ? ZS_MARK_APP_R11 : 0U);
    fragment->r10_loaded |= (taken_over & ZS_MARK_APP_R10) != 0;
    if (taken_over & ~fragment->state.flags)
        set_flag(fragment, taken_over, true);
    if (far)
        zs_fragment_unspill(fragment);
}

void zs_fragment_copy(struct zs_fragment *fragment, const struct zs_insn *insn, bool advance)
{
    if (!advance || insn->rip_offset || (insn->gprs_used & (R10_BIT | R11_BIT))) {
        copy_with_care(fragment, insn, advance);
        return;
    }
    count_as_copied(fragment, insn);
    zs_rewrite_near(fragment->code, insn);
}

void zs_fragment_store_id(struct zs_fragment *fragment, size_t executed)
{
    uint32_t id = fragment->state.first_id + (uint32_t)executed - 1;
    uint32_t stored = fragment->state.first_id + (uint32_t)fragment->stored - 1;
    zs_fragment_save_r10(fragment);
    zs_fragment_use_cursor(fragment);
    if (fragment->stored == 0 || (id ^ stored) > UINT8_MAX)
        zs_emit_store_word(fragment->code, zs_at(ZS_R11, 0), id);
    else if (id != stored)
        zs_emit_store_byte(fragment->code, zs_at(ZS_R11, 0), (uint8_t)id);
    fragment->stored = executed;
}

void zs_fragment_close(struct zs_fragment *fragment, size_t executed)
{
    uint32_t id = fragment->state.first_id + (uint32_t)executed - 1;
    size_t words = fragment->cache->recompiler->shapes.items[id].words;
    zs_fragment_store_id(fragment, executed);
    if (words > 1)
        zs_emit_lea(fragment->code, ZS_R11, zs_at(ZS_R11, (int64_t)((words - 1) * sizeof id)));
}

void zs_fragment_link(struct zs_fragment *fragment, unsigned condition, uint64_t pc)
{
    zs_code_cache_link(fragment->cache, fragment->arena, zs_emit_branch(fragment->code, condition),
                       pc, fragment->target);
}

void zs_fragment_finish(struct zs_fragment *fragment)
{
    zs_fragment_restore_rcx(fragment);
    if (fragment->state.executed > 0)
        zs_fragment_close(fragment, fragment->state.executed);
    else
        zs_emit_lea(fragment->code, ZS_R11, zs_at(ZS_R11, -(int64_t)sizeof(uint32_t)));
    fragment->state.phase = ZS_PHASE_CLOSED;
    zs_fragment_mark(fragment);
}

void zs_fragment_leave(struct zs_fragment *fragment)
{
    zs_fragment_finish(fragment);
    zs_fragment_link(fragment, ZS_ALWAYS, fragment->state.pc);
}

void zs_fragment_call_out(struct zs_fragment *fragment, unsigned kind)
{
    zs_fragment_save_r10(fragment);
    zs_fragment_use_cursor(fragment);
    struct zs_code field = zs_emit_branch(fragment->code, ZS_ALWAYS);
    zs_aim(field,
           zs_fragment_add_stub(fragment, kind, fragment->state.pc, fragment->code->address));
    zs_fragment_forget_cursor(fragment);
}
