/* Calls, returns and indirect jumps.
 *
 * An indirect target travels in r10 to a pad, which recognises one address and passes on any other.
 * Calls and returns stay real, for the processor's return predictor, and the stack slot is swapped
 * at each: the program only ever sees its own return addresses. A call leaves both addresses in a
 * small table of the thread's, and a return that finds its own there needs no lookup. A hot call
 * does that itself; others leave it to the callee's threshold, which is slower but smaller.
 *
 * Within a path, a call only pushes and a return only pops, once its target is known to be the one
 * that the path goes on with. */
#include "engine/recompile/fragment.h"
#include "engine/recompile/rewrite.h"

enum { SLOT = sizeof(uint64_t) };

static void set_state(struct zs_fragment *fragment, enum zs_phase phase, uint64_t pc,
                      unsigned flags, int stack_fix)
{
    fragment->state = (struct zs_mark){.pc = pc,
                                       .phase = (uint8_t)phase,
                                       .flags = (uint16_t)flags,
                                       .stack_fix = (int8_t)stack_fix};
    zs_fragment_mark(fragment);
}

/* Completes the record ahead of an instruction that may yet fault. */
static void close_ahead(struct zs_fragment *fragment, const struct zs_insn *insn)
{
    if (fragment->cache->recompiler->has_values)
        zs_emit_store_word(fragment->code, zs_block(ZS_BLOCK_LAST_ID),
                           fragment->state.first_id + fragment->state.executed);
    zs_fragment_close(fragment, fragment->state.executed + 1U);
    set_state(fragment, ZS_PHASE_UNDO, insn->address, fragment->state.flags, 0);
}

static void load_target(struct zs_fragment *fragment, const struct zs_insn *insn)
{
    struct zs_insn load;
    zs_insn_as_load(insn, ZS_R10, &load);
    if (zs_insn_uses(insn, ZS_RCX))
        zs_fragment_restore_rcx(fragment);
    zs_fragment_save_r10(fragment);
    zs_fragment_copy(fragment, &load, false);
    fragment->r10_loaded = false;
    zs_fragment_spill_rcx(fragment);
}

/* Each site has a jump of its own, so that the processor predicts it by itself. */
static void dispatch(struct zs_fragment *fragment)
{
    set_state(fragment, ZS_PHASE_DYNAMIC, 0, ZS_MARK_SPILLED_RCX, 0);
    zs_emit_load(fragment->code, ZS_RCX, zs_block(ZS_BLOCK_TABLE), SLOT);
    zs_emit_merge_low_half(fragment->code, ZS_RCX, ZS_R10);
    zs_emit_jump_through(fragment->code, zs_element(zs_at(ZS_NO_GPR, 0), ZS_RCX));
}

uint64_t zs_transfer_emit_pad(struct zs_fragment *fragment, uint64_t pc, struct zs_operand next_pad)
{
    struct zs_code *code = fragment->code;
    uint64_t pass_on = code->address;
    set_state(fragment, ZS_PHASE_DYNAMIC, 0, ZS_MARK_SPILLED_RCX, 0);
    zs_emit_jump_through(code, next_pad);
    uint64_t pad = code->address;
    zs_aim_short(zs_fragment_unless_r10_is(fragment, pc), pass_on);
    set_state(fragment, ZS_PHASE_CLOSED, pc, ZS_MARK_SPILLED_RCX, 0);
    zs_fragment_restore_rcx(fragment);
    return pad;
}

static void aim_if_any(struct zs_code field, uint64_t to)
{
    if (field.at)
        zs_aim_short(field, to);
}

/* For a branch that may end a call of the chosen function. */
static void dispatch_upwards(struct zs_fragment *fragment)
{
    set_state(fragment, ZS_PHASE_DYNAMIC, 0, ZS_MARK_SPILLED_RCX, 0);
    struct zs_code if_above = zs_guard_ceiling(fragment);
    dispatch(fragment);
    if (!if_above.at)
        return;
    zs_aim_short(if_above, fragment->code->address);
    zs_emit_jump_through(fragment->code, zs_block(ZS_BLOCK_LOOKUP));
}

static void emit_jump(struct zs_fragment *fragment, const struct zs_insn *insn)
{
    load_target(fragment, insn);
    close_ahead(fragment, insn);
    dispatch_upwards(fragment);
}

static void emit_return(struct zs_fragment *fragment, const struct zs_insn *insn)
{
    struct zs_code *code = fragment->code;
    uint16_t popped = zs_insn_popped_bytes(insn);
    zs_fragment_spill_rcx(fragment);
    close_ahead(fragment, insn);
    if (popped) {
        zs_emit_load(code, ZS_R10, zs_at(ZS_RSP, 0), SLOT);
        zs_emit_lea(code, ZS_RSP, zs_at(ZS_RSP, SLOT + popped));
        dispatch_upwards(fragment);
        return;
    }
    zs_emit_pop_register(code, ZS_R10);
    set_state(fragment, ZS_PHASE_DYNAMIC, 0, ZS_MARK_SPILLED_RCX, 0);
    struct zs_code if_above = zs_guard_ceiling(fragment);
    zs_emit_low_byte(code, ZS_RCX, ZS_R10);
    zs_emit_load(code, ZS_RCX, zs_element(zs_block(ZS_BLOCK_EXPECTED), ZS_RCX), SLOT);
    zs_emit_not(code, ZS_RCX);
    struct zs_code if_other = zs_fragment_unless_complement(fragment);
    zs_emit_low_byte(code, ZS_RCX, ZS_R10);
    zs_emit_push(code, zs_element(zs_block(ZS_BLOCK_RETURNS), ZS_RCX));
    set_state(fragment, ZS_PHASE_DYNAMIC, 0, ZS_MARK_SPILLED_RCX | ZS_MARK_OWES_POPPED, SLOT);
    zs_emit_load(code, ZS_RCX, zs_block(ZS_BLOCK_SPILL_RCX), SLOT);
    zs_emit_return(code);
    zs_aim_short(if_other, code->address);
    aim_if_any(if_above, code->address);
    set_state(fragment, ZS_PHASE_DYNAMIC, 0, ZS_MARK_SPILLED_RCX, 0);
    zs_emit_jump_through(code, zs_block(ZS_BLOCK_RETURN_ELSEWHERE));
}

uint64_t zs_transfer_emit_threshold(struct zs_fragment *fragment, uint64_t callee)
{
    struct zs_code *code = fragment->code;
    set_state(fragment, ZS_PHASE_CLOSED, callee, ZS_MARK_OWES_RETURN, 0);
    zs_fragment_spill_rcx(fragment);
    zs_emit_low_byte(code, ZS_RCX, ZS_R10);
    zs_emit_store(code, zs_element(zs_block(ZS_BLOCK_EXPECTED), ZS_RCX), ZS_R10);
    zs_emit_pop(code, zs_element(zs_block(ZS_BLOCK_RETURNS), ZS_RCX));
    set_state(fragment, ZS_PHASE_CLOSED, callee, fragment->state.flags, -SLOT);
    zs_emit_push_register(code, ZS_R10);
    set_state(fragment, ZS_PHASE_CLOSED, callee, fragment->state.flags, 0);
    zs_fragment_restore_rcx(fragment);
    uint64_t if_noted = code->address;
    zs_emit_store(code, zs_at(ZS_RSP, 0), ZS_R10);
    set_state(fragment, ZS_PHASE_CLOSED, callee, 0, 0);
    return if_noted;
}

/* Where the table of returns at `table` has its entry for a return address. */
static int64_t entry_for(int64_t table, uint64_t back)
{
    return table + (int64_t)(back % ZS_RETURN_COUNT * SLOT);
}

void zs_transfer_emit_departure(struct zs_fragment *fragment, uint64_t back)
{
    enum { FLAGS = ZS_MARK_SPILLED_RCX | ZS_MARK_OWES_RETURN };
    struct zs_code *code = fragment->code;
    set_state(fragment, ZS_PHASE_DYNAMIC, back, FLAGS, 0);
    zs_fragment_load_address(fragment, ZS_RCX, back);
    zs_emit_pop(code, zs_block(entry_for(ZS_BLOCK_RETURNS, back)));
    set_state(fragment, ZS_PHASE_DYNAMIC, back, FLAGS, -SLOT);
    zs_emit_push_register(code, ZS_RCX);
    set_state(fragment, ZS_PHASE_DYNAMIC, 0, ZS_MARK_SPILLED_RCX, 0);
    zs_emit_store(code, zs_block(entry_for(ZS_BLOCK_EXPECTED, back)), ZS_RCX);
    dispatch(fragment);
}

/* Makes the real call, which returns to code that puts the stack slot right. */
static struct zs_code call_and_land(struct zs_fragment *fragment, uint64_t back)
{
    struct zs_code field = zs_emit_branch(fragment->code, ZS_CALLING);
    set_state(fragment, ZS_PHASE_CLOSED, back, ZS_MARK_OWES_POPPED, 0);
    zs_emit_store(fragment->code, zs_at(ZS_RSP, -SLOT), ZS_R10);
    set_state(fragment, ZS_PHASE_CLOSED, back, 0, 0);
    return field;
}

struct zs_code zs_transfer_emit_call(struct zs_fragment *fragment, const struct zs_insn *insn,
                                     enum zs_call_way way)
{
    struct zs_code *code = fragment->code, landing = {0};
    uint64_t back = zs_insn_end(insn);
    if (way == ZS_CALL_INDIRECT)
        load_target(fragment, insn);
    else
        zs_fragment_borrow_r10(fragment);
    if (way == ZS_CALL_NOTED) {
        landing = zs_emit_code_address(code, ZS_R10);
        zs_emit_store(code, zs_block(entry_for(ZS_BLOCK_RETURNS, back)), ZS_R10);
    }
    if (way != ZS_CALL_INDIRECT)
        zs_fragment_load_address(fragment, ZS_R10, back);
    if (way == ZS_CALL_NOTED)
        zs_emit_store(code, zs_block(entry_for(ZS_BLOCK_EXPECTED, back)), ZS_R10);
    close_ahead(fragment, insn);
    struct zs_code field = call_and_land(fragment, back);
    if (landing.at)
        zs_aim(landing, field.address + sizeof(uint32_t));
    return field;
}

struct zs_code zs_transfer_expect(struct zs_fragment *fragment, const struct zs_insn *insn,
                                  uint64_t target)
{
    if (insn->flow == ZS_FLOW_RETURN) {
        zs_fragment_borrow_r10(fragment);
        zs_emit_load(fragment->code, ZS_R10, zs_at(ZS_RSP, 0), SLOT);
        zs_fragment_spill_rcx(fragment);
    } else {
        load_target(fragment, insn);
    }
    uint64_t jump;
    struct zs_code if_above = {0};
    if (insn->flow == ZS_FLOW_INDIRECT_JUMP)
        if_above = zs_guard_ceiling(fragment);
    struct zs_code if_other = zs_fragment_unless_r10_is(fragment, target);
    struct zs_code field = zs_emit_hidden_jump(fragment->code, &jump);
    zs_aim_short(if_other, jump);
    aim_if_any(if_above, jump);
    return field;
}

struct zs_code zs_transfer_expect_return(struct zs_fragment *fragment, int64_t offset)
{
    zs_fragment_borrow_r10(fragment);
    zs_fragment_load_address(fragment, ZS_R10, fragment->returns[fragment->depth - 1]);
    zs_emit_compare(fragment->code, ZS_R10, zs_at(ZS_RSP, offset));
    return zs_emit_branch(fragment->code, ZS_IF_UNEQUAL);
}

void zs_transfer_pass(struct zs_fragment *fragment, const struct zs_insn *insn, uint64_t target)
{
    struct zs_code *code = fragment->code;
    if (insn->flow == ZS_FLOW_RETURN) {
        zs_emit_lea(code, ZS_RSP, zs_at(ZS_RSP, SLOT));
        fragment->depth--;
    } else if (zs_flow_is_call(insn->flow)) {
        uint64_t back = fragment->returns[fragment->depth++] = zs_insn_end(insn);
        if (!zs_emit_push_constant(code, back)) {
            zs_fragment_borrow_r10(fragment);
            zs_fragment_load_address(fragment, ZS_R10, back);
            zs_emit_push_register(code, ZS_R10);
        }
    }
    zs_fragment_advance(fragment, target);
}

/* Each call is made with rsp in the table of returns, so that it pushes its entry there. */
void zs_transfer_catch_up(struct zs_fragment *fragment)
{
    struct zs_code *code = fragment->code;
    if (fragment->depth == 0)
        return;
    zs_fragment_borrow_r10(fragment);
    zs_fragment_spill(fragment, ZS_RSP);
    struct zs_mark state = fragment->state;
    for (size_t i = 0; i < fragment->depth; i++) {
        uint64_t back = fragment->returns[i];
        zs_emit_load(code, ZS_R10, zs_block(ZS_BLOCK_SELF), SLOT);
        zs_emit_lea(code, ZS_RSP, zs_at(ZS_R10, entry_for(ZS_BLOCK_RETURNS, back) + SLOT));
        struct zs_code call = call_and_land(fragment, back);
        zs_code_cache_link(fragment->cache, fragment->arena, zs_emit_branch(code, ZS_ALWAYS), back,
                           ZS_NONE);
        zs_aim(call, code->address);
        fragment->state = state;
        zs_fragment_mark(fragment);
        zs_fragment_load_address(fragment, ZS_R10, back);
        zs_emit_store(code, zs_block(entry_for(ZS_BLOCK_EXPECTED, back)), ZS_R10);
    }
    zs_fragment_unspill(fragment);
    fragment->depth = 0;
}

void zs_transfer_emit_leave(struct zs_fragment *fragment, const struct zs_insn *insn)
{
    if (insn->flow == ZS_FLOW_RETURN)
        emit_return(fragment, insn);
    else
        emit_jump(fragment, insn);
}
