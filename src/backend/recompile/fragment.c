#include "backend/recompile/fragment.h"

#include "backend/recompile/rewrite.h"

#define R11_BIT (1U << ZS_R11)

void zs_fragment_mark(struct zs_fragment *fragment)
{
    zs_arena_add_mark(fragment->arena, fragment->state);
}

static void set_flag(struct zs_fragment *fragment, enum zs_mark_flag flag, bool on)
{
    fragment->state.flags = (uint8_t)((fragment->state.flags & ~flag) | (on ? flag : 0));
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

void zs_fragment_lend_r11(struct zs_fragment *fragment, const struct zs_insn *insn)
{
    fragment->r11_changed |= (insn->gprs_written & R11_BIT) != 0;
    if (!(insn->gprs_used & R11_BIT) || (fragment->state.flags & ZS_MARK_APP_R11))
        return;
    if (!fragment->cursor_saved)
        zs_emit_store(fragment->code, zs_block(ZS_BLOCK_CURSOR), ZS_R11);
    zs_emit_load(fragment->code, ZS_R11, zs_block(ZS_BLOCK_APP_R11), sizeof(uint64_t));
    fragment->cursor_saved = true;
    set_flag(fragment, ZS_MARK_APP_R11, true);
}

static enum zs_mark_flag spill_flag(unsigned reg)
{
    return reg == ZS_RCX ? ZS_MARK_SPILLED_RCX : ZS_MARK_SPILLED_R10;
}

static struct zs_operand spill_place(unsigned reg)
{
    return zs_block(reg == ZS_RCX ? ZS_BLOCK_SPILL_RCX : ZS_BLOCK_SPILL_R10);
}

void zs_fragment_spill(struct zs_fragment *fragment, unsigned reg)
{
    if (fragment->state.flags & spill_flag(reg))
        return;
    zs_emit_store(fragment->code, spill_place(reg), reg);
    set_flag(fragment, spill_flag(reg), true);
}

void zs_fragment_restore(struct zs_fragment *fragment, unsigned reg)
{
    if (!(fragment->state.flags & spill_flag(reg)))
        return;
    zs_emit_load(fragment->code, reg, spill_place(reg), sizeof(uint64_t));
    set_flag(fragment, spill_flag(reg), false);
}

static void copy_far(struct zs_fragment *fragment, const struct zs_insn *insn, bool advance)
{
    unsigned base = zs_insn_spare_base(insn);
    zs_emit_store(fragment->code, zs_block(ZS_BLOCK_SPILL_BASE), base);
    fragment->state.reg = (uint8_t)base;
    set_flag(fragment, ZS_MARK_SPILLED_BASE, true);
    zs_emit_constant(fragment->code, base, insn->target);
    zs_rewrite_far(fragment->code, insn, base);
    if (advance)
        zs_fragment_advance(fragment, zs_insn_end(insn));
    zs_emit_load(fragment->code, base, zs_block(ZS_BLOCK_SPILL_BASE), sizeof(uint64_t));
    set_flag(fragment, ZS_MARK_SPILLED_BASE, false);
}

void zs_fragment_copy(struct zs_fragment *fragment, const struct zs_insn *insn, bool advance)
{
    zs_fragment_lend_r11(fragment, insn);
    if (insn->rip_offset && !zs_reaches(fragment->code->address, insn->target)) {
        copy_far(fragment, insn, advance);
        return;
    }
    if (advance) {
        /* Instructions that follow each other share a mark. */
        struct zs_arena *arena = fragment->arena;
        const struct zs_mark *last = &arena->marks.items[arena->marks.count - 1];
        if (arena->window.address + last->offset + last->copied != fragment->code->address)
            zs_fragment_mark(fragment);
        arena->marks.items[arena->marks.count - 1].copied += insn->length;
        fragment->state.executed++;
        fragment->state.pc = zs_insn_end(insn);
    }
    zs_rewrite_near(fragment->code, insn);
}

void zs_fragment_close(struct zs_fragment *fragment, size_t executed)
{
    uint32_t id = fragment->state.first_id + (uint32_t)executed - 1;
    size_t words = fragment->cache->recompiler->shapes.items[id].words;
    zs_fragment_use_cursor(fragment);
    zs_emit_store_word(fragment->code, zs_at(ZS_R11, 0), id);
    if (words > 1)
        zs_emit_lea(fragment->code, ZS_R11, zs_at(ZS_R11, (int64_t)((words - 1) * sizeof id)));
}

void zs_fragment_link(struct zs_fragment *fragment, unsigned condition, uint64_t pc, bool lasting)
{
    zs_cache_link(fragment->cache, fragment->arena, zs_emit_branch(fragment->code, condition), pc,
                  lasting ? ZS_NONE : fragment->target);
}

void zs_fragment_leave(struct zs_fragment *fragment)
{
    zs_fragment_restore(fragment, ZS_RCX);
    zs_fragment_close(fragment, fragment->state.executed);
    fragment->state.phase = ZS_PHASE_CLOSED;
    zs_fragment_mark(fragment);
    zs_fragment_link(fragment, ZS_ALWAYS, fragment->state.pc, false);
}

void zs_fragment_call_out(struct zs_fragment *fragment, unsigned kind)
{
    zs_fragment_use_cursor(fragment);
    struct zs_code field = zs_emit_branch(fragment->code, ZS_ALWAYS);
    zs_aim(field,
           zs_arena_add_stub(fragment->arena, kind, fragment->state.pc, fragment->code->address));
}
