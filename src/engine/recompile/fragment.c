#include "engine/recompile/fragment.h"

#include "engine/recompile/rewrite.h"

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

static void lend_r11(struct zs_fragment *fragment, const struct zs_insn *insn)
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

void zs_fragment_load_r10(struct zs_fragment *fragment)
{
    if (!fragment->r10_loaded)
        zs_emit_load(fragment->code, ZS_R10, zs_block(ZS_BLOCK_APP_R10), sizeof(uint64_t));
    fragment->r10_loaded = true;
}

/* Writing r10 straight through leaves nothing for the exits to do. */
static void store_r10(struct zs_fragment *fragment)
{
    set_flag(fragment, ZS_MARK_APP_R10, true);
    zs_emit_store(fragment->code, zs_block(ZS_BLOCK_APP_R10), ZS_R10);
    set_flag(fragment, ZS_MARK_APP_R10, false);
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

struct zs_code zs_fragment_unless_complement(struct zs_fragment *fragment)
{
    struct zs_code *code = fragment->code;
    struct zs_operand sum = zs_sum(ZS_RCX, ZS_R10);
    bool by_loop = fragment->cache->recompiler->has_fast_loop;
    sum.offset = by_loop ? 2 : 1;
    zs_emit_lea(code, ZS_RCX, sum);
    if (by_loop)
        return zs_emit_loop(code);
    struct zs_code if_so = zs_emit_jump_if_rcx_zero(code), if_not = zs_emit_short_jump(code);
    zs_aim_short(if_so, code->address);
    return if_not;
}

static void borrow_base(struct zs_fragment *fragment, unsigned base, uint64_t value)
{
    zs_emit_store(fragment->code, zs_block(ZS_BLOCK_SPILL_BASE), base);
    fragment->state.reg = (uint8_t)base;
    set_flag(fragment, ZS_MARK_SPILLED_BASE, true);
    zs_emit_constant(fragment->code, base, value);
}

/* Instructions that follow each other share a mark. */
static void count_as_copied(struct zs_fragment *fragment, const struct zs_insn *insn)
{
    struct zs_arena *arena = fragment->arena;
    const struct zs_mark *last = &arena->marks.items[arena->marks.count - 1];
    if (arena->window.address + last->offset + last->copied != fragment->code->address)
        zs_fragment_mark(fragment);
    arena->marks.items[arena->marks.count - 1].copied += insn->length;
    fragment->state.executed++;
    fragment->state.pc = zs_insn_end(insn);
}

void zs_fragment_copy(struct zs_fragment *fragment, const struct zs_insn *insn, bool advance)
{
    bool far = insn->rip_offset && !zs_reaches(fragment->code->address, insn->target);
    unsigned base = far ? zs_insn_spare_base(insn) : ZS_NO_GPR;
    lend_r11(fragment, insn);
    if (zs_insn_uses(insn, ZS_R10))
        zs_fragment_load_r10(fragment);
    if (far)
        borrow_base(fragment, base, insn->target);
    if (advance)
        count_as_copied(fragment, insn);
    if (far)
        zs_rewrite_far(fragment->code, insn, base);
    else
        zs_rewrite_near(fragment->code, insn);
    if (insn->gprs_written >> ZS_R10 & 1)
        store_r10(fragment);
    if (far) {
        zs_emit_load(fragment->code, base, zs_block(ZS_BLOCK_SPILL_BASE), sizeof(uint64_t));
        set_flag(fragment, ZS_MARK_SPILLED_BASE, false);
    }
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

void zs_fragment_link(struct zs_fragment *fragment, unsigned condition, uint64_t pc)
{
    zs_code_cache_link(fragment->cache, fragment->arena, zs_emit_branch(fragment->code, condition),
                       pc, fragment->target);
}

void zs_fragment_leave(struct zs_fragment *fragment)
{
    zs_fragment_restore_rcx(fragment);
    zs_fragment_close(fragment, fragment->state.executed);
    fragment->state.phase = ZS_PHASE_CLOSED;
    zs_fragment_mark(fragment);
    zs_fragment_link(fragment, ZS_ALWAYS, fragment->state.pc);
}

void zs_fragment_call_out(struct zs_fragment *fragment, unsigned kind)
{
    zs_fragment_use_cursor(fragment);
    struct zs_code field = zs_emit_branch(fragment->code, ZS_ALWAYS);
    zs_aim(field,
           zs_arena_add_stub(fragment->arena, kind, fragment->state.pc, fragment->code->address));
}
