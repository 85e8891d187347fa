/* Calls, returns and indirect jumps.
 *
 * An indirect target travels in r10 to code that recognises one address and passes on any other.
 * Calls and returns stay real, for the processor's return predictor, and the stack slot is swapped
 * at each: the program only ever sees its own return addresses. A call leaves where it continues in
 * a small table of the thread's, and the return takes that as its first guess. */
#include "backend/recompile/fragment.h"
#include "backend/recompile/rewrite.h"

enum { SLOT = sizeof(uint64_t), SCRATCH = ZS_MARK_SPILLED_RCX | ZS_MARK_SPILLED_R10 };

static void set_state(struct zs_fragment *fragment, enum zs_phase phase, uint64_t pc,
                      unsigned flags, int stack_fix)
{
    fragment->state = (struct zs_mark){
        .pc = pc, .phase = (uint8_t)phase, .flags = (uint8_t)flags, .stack_fix = (int8_t)stack_fix};
    zs_fragment_mark(fragment);
}

/* Completes the record ahead of an instruction that may yet fault on the stack. */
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
    if (insn->gprs_used >> ZS_RCX & 1)
        zs_fragment_restore(fragment, ZS_RCX);
    zs_fragment_spill(fragment, ZS_RCX);
    zs_fragment_spill(fragment, ZS_R10);
    zs_fragment_copy(fragment, &load, false);
}

/* Each site has a jump of its own, so that the processor predicts it by itself. */
static void dispatch(struct zs_fragment *fragment)
{
    set_state(fragment, ZS_PHASE_DYNAMIC, 0, SCRATCH, 0);
    zs_emit_constant(fragment->code, ZS_RCX, fragment->cache->outpost.table.address / SLOT);
    zs_emit_merge_low_half(fragment->code, ZS_RCX, ZS_R10);
    zs_emit_jump_through(fragment->code, zs_element(zs_at(ZS_NO_GPR, 0), ZS_RCX));
}

/* Returns the short branch that is taken if r10 is `pc`. */
static struct zs_code recognise(struct zs_fragment *fragment, uint64_t pc,
                                struct zs_operand otherwise)
{
    set_state(fragment, ZS_PHASE_DYNAMIC, 0, SCRATCH, 0);
    if (pc <= INT32_MAX) {
        zs_emit_lea(fragment->code, ZS_RCX, zs_at(ZS_R10, -(int64_t)pc));
    } else {
        zs_emit_constant(fragment->code, ZS_RCX, -pc);
        zs_emit_lea(fragment->code, ZS_RCX, zs_sum(ZS_RCX, ZS_R10));
    }
    struct zs_code if_same = zs_emit_jump_if_rcx_zero(fragment->code);
    zs_emit_jump_through(fragment->code, otherwise);
    return if_same;
}

static void arrive(struct zs_fragment *fragment, struct zs_code if_same, uint64_t pc)
{
    zs_aim_short(if_same, fragment->code->address);
    set_state(fragment, ZS_PHASE_CLOSED, pc, SCRATCH, 0);
    zs_fragment_restore(fragment, ZS_RCX);
    zs_fragment_restore(fragment, ZS_R10);
}

uint64_t zs_transfer_emit_pad(struct zs_fragment *fragment, uint64_t pc, uint64_t next_pad)
{
    uint64_t pad = fragment->code->address;
    arrive(fragment, recognise(fragment, pc, zs_arena_add_literal(fragment->arena, next_pad)), pc);
    return pad;
}

static void emit_jump(struct zs_fragment *fragment, const struct zs_insn *insn)
{
    load_target(fragment, insn);
    zs_fragment_close(fragment, fragment->state.executed + 1U);
    dispatch(fragment);
}

static void emit_return(struct zs_fragment *fragment, const struct zs_insn *insn)
{
    struct zs_code *code = fragment->code;
    uint16_t popped = zs_insn_popped_bytes(insn);
    zs_fragment_spill(fragment, ZS_RCX);
    zs_fragment_spill(fragment, ZS_R10);
    close_ahead(fragment, insn);
    if (popped) {
        zs_emit_load(code, ZS_R10, zs_at(ZS_RSP, 0), SLOT);
        zs_emit_lea(code, ZS_RSP, zs_at(ZS_RSP, SLOT + popped));
        dispatch(fragment);
        return;
    }
    zs_emit_pop_register(code, ZS_R10);
    set_state(fragment, ZS_PHASE_DYNAMIC, 0, SCRATCH, 0);
    zs_emit_low_byte(code, ZS_RCX, ZS_R10);
    zs_emit_push(code, zs_element(zs_block(ZS_BLOCK_RETURNS), ZS_RCX));
    set_state(fragment, ZS_PHASE_DYNAMIC, 0, SCRATCH | ZS_MARK_OWES_POPPED, SLOT);
    zs_emit_return(code);
}

/* Swaps the slot that our call has pushed, and goes to the callee. */
static void emit_departure(struct zs_fragment *fragment, const struct zs_insn *insn)
{
    struct zs_code *code = fragment->code;
    uint64_t back = zs_insn_end(insn);
    bool direct = insn->flow == ZS_FLOW_CALL;
    /* An indirect call cannot be undone from here, since it may have read its target from the slot.
     */
    enum zs_phase phase = direct ? ZS_PHASE_UNDO : ZS_PHASE_DYNAMIC;
    unsigned flags = direct ? 0 : SCRATCH | ZS_MARK_OWES_RETURN;
    set_state(fragment, phase, direct ? insn->address : back, flags, direct ? SLOT : 0);
    zs_emit_pop(code, zs_block(ZS_BLOCK_RETURNS + (int64_t)(back % ZS_RETURN_COUNT * SLOT)));
    set_state(fragment, phase, direct ? insn->address : back, flags, direct ? 0 : -SLOT);
    if (back <= INT32_MAX)
        zs_emit_push_constant(code, (int32_t)back);
    else
        zs_emit_push(code, zs_arena_add_literal(fragment->arena, back));
    if (direct) {
        set_state(fragment, ZS_PHASE_CLOSED, insn->target, 0, 0);
        zs_fragment_link(fragment, ZS_ALWAYS, insn->target, true);
    } else {
        dispatch(fragment);
    }
}

/* The address of an earlier translation of this call, or else 0, and the one about to be written
 * takes its place. */
static uint64_t find_caller(struct zs_fragment *fragment, const struct zs_insn *insn)
{
    struct zs_cache *cache = fragment->cache;
    struct zs_caller caller = {fragment->code->address, insn->address,
                               insn->flow == ZS_FLOW_CALL ? insn->target : 0};
    uint64_t *index = zs_map_insert(&cache->caller_of_return, zs_insn_end(insn));
    const struct zs_caller *known = index && *index ? &cache->callers.items[*index - 1] : NULL;
    if (known && known->call == caller.call && known->callee == caller.callee &&
        zs_reaches(caller.address, known->address))
        return known->address;
    if (index && zs_vec_push(&cache->callers, caller))
        *index = cache->callers.count;
    return 0;
}

static bool emit_call(struct zs_fragment *fragment, const struct zs_insn *insn)
{
    struct zs_code *code = fragment->code;
    if (insn->flow == ZS_FLOW_INDIRECT_CALL)
        load_target(fragment, insn);
    else
        zs_fragment_restore(fragment, ZS_RCX);
    close_ahead(fragment, insn);
    uint64_t known = find_caller(fragment, insn);
    if (known) {
        zs_aim(zs_emit_branch(code, ZS_ALWAYS), known);
        zs_guard_land(fragment);
        return false;
    }
    struct zs_code departure = zs_emit_call(code);
    set_state(fragment, ZS_PHASE_DYNAMIC, 0, SCRATCH | ZS_MARK_OWES_POPPED, 0);
    zs_emit_store(code, zs_at(ZS_RSP, -SLOT), ZS_R10);
    struct zs_code if_same = recognise(fragment, zs_insn_end(insn), zs_block(ZS_BLOCK_LOOKUP));
    zs_guard_land(fragment);
    zs_aim(departure, code->address);
    emit_departure(fragment, insn);
    arrive(fragment, if_same, zs_insn_end(insn));
    return true;
}

bool zs_transfer_emit(struct zs_fragment *fragment, const struct zs_insn *insn)
{
    if (zs_flow_is_call(insn->flow))
        return emit_call(fragment, insn);
    if (insn->flow == ZS_FLOW_RETURN)
        emit_return(fragment, insn);
    else
        emit_jump(fragment, insn);
    zs_guard_land(fragment);
    return false;
}
