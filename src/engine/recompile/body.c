#include "engine/recompile/body.h"

#include "base/util.h"
#include "engine/recompile/inlined.h"
#include "engine/recompile/rewrite.h"
#include "engine/recompile/switch.h"

/* A detour that is taken less often than these odds say is kept out of the hot code. */
enum { HARDLY_EVER = ZS_CERTAIN * 15 / 16 };

struct body {
    struct zs_fragment *fragment;
    struct zs_detours *detours;
    bool checks_first, has_checked; /* the limit */
    size_t check_at;                /* it is checked before this instruction */
    size_t compared;                /* the instructions before this one are known to be unchanged */
    struct zs_return_check returns[ZS_PATH_MAX_DEPTH]; /* of the calls that the path is in */
};

/* Any cycle of fragments has an edge that is not forward within a page, and only those are checked.
 * ZS_SLOT_SLACK covers the rest. */
static bool is_bounded(const struct zs_path *path, uint64_t to)
{
    uint64_t from = path->insns[0].address;
    return to > from && to / ZS_PAGE_SIZE == from / ZS_PAGE_SIZE;
}

static bool is_last(const struct zs_path *path, size_t index)
{
    return index + 1 == path->count;
}

/* Whether the exits of a conditional branch, or the path's end, need a check. */
static bool leaves_unbounded(const struct zs_path *path, size_t index)
{
    const struct zs_insn *insn = &path->insns[index];
    bool onward = !is_bounded(path, zs_insn_end(insn));
    switch (insn->flow) {
    case ZS_FLOW_CONDITIONAL:
        if (zs_path_takes_branch(path, index))
            return onward;
        return !is_bounded(path, insn->target) || (is_last(path, index) && onward);
    case ZS_FLOW_JUMP:
        return !is_bounded(path, insn->target);
    case ZS_FLOW_CALL:
        return false; /* a callee checks first */
    case ZS_FLOW_NEXT:
    case ZS_FLOW_SYSCALL:
        return onward;
    default:
        return true;
    }
}

static bool seldom_exits(const struct zs_path *path, size_t index)
{
    return (path->steps[index].flags & ZS_STEP_SELDOM_EXITS) && !is_last(path, index);
}

static inline bool needs_check(const struct body *body, size_t index)
{
    const struct zs_path *path = body->fragment->path;
    bool exits = path->insns[index].flow == ZS_FLOW_CONDITIONAL || is_last(path, index);
    return exits && (body->checks_first || leaves_unbounded(path, index));
}

/* The cheapest place is just before an instruction that overwrites the flags anyway. It must come
 * before any common exit that needs a check, and as late as can be so that earlier exits skip it. A
 * detour that comes before it makes a check of its own. */
static void place_check(struct body *body)
{
    const struct zs_path *path = body->fragment->path;
    size_t with_flags = SIZE_MAX;
    for (size_t i = 0; i < path->count; i++) {
        if (path->insns[i].traits & ZS_INSN_RESETS_FLAGS)
            with_flags = i;
        if (!needs_check(body, i) || (with_flags == SIZE_MAX && seldom_exits(path, i)))
            continue;
        body->check_at = ZS_MIN(with_flags, i);
        return;
    }
}

static void emit_check(struct body *body, size_t index)
{
    struct zs_fragment *fragment = body->fragment;
    const struct zs_insn *insn = &fragment->path->insns[index];
    body->has_checked = true;
    /* Swapping r11 as well would put the way out beyond a short branch. */
    fragment->owes_check = insn->flow > ZS_FLOW_CONDITIONAL && !zs_flow_is_call(insn->flow) &&
                           !zs_insn_uses(insn, ZS_R11);
    if (insn->traits & ZS_INSN_RESETS_FLAGS)
        zs_guard_with_flags(fragment);
    else if (!fragment->owes_check)
        zs_guard_without_flags(fragment);
}

static struct zs_detour *add_detour(struct body *body, enum zs_detour_kind kind,
                                    struct zs_code field)
{
    struct zs_detour *detour = &body->detours->items[body->detours->count++];
    detour->kind = kind;
    detour->field = field;
    detour->fragment = *body->fragment;
    detour->owes_check = !body->has_checked;
    detour->is_rare = true;
    return detour;
}

/* The usual conditional branch stores its id whether it is taken or not, and stays one branch. One
 * that seldom leaves the path is better off storing it on a detour. */
static inline bool exits_directly(const struct zs_fragment *fragment, size_t index)
{
    const struct zs_insn *insn = &fragment->path->insns[index];
    return insn->flow == ZS_FLOW_CONDITIONAL && !fragment->cache->recompiler->has_values &&
           !seldom_exits(fragment->path, index) && fragment->depth == 0 &&
           zs_insn_condition(insn) != ZS_ALWAYS;
}

static void emit_plain(struct body *body, size_t index)
{
    struct zs_fragment *fragment = body->fragment;
    const struct zs_insn *insn = &fragment->path->insns[index];
    /* Storing the id before a compare lets the processor fuse that with its branch. */
    if (!is_last(fragment->path, index) && !zs_insn_uses(insn, ZS_R11) &&
        exits_directly(fragment, index + 1))
        zs_fragment_store_id(fragment, index + 2);
    zs_fragment_copy(fragment, insn, true);
    zs_values_after(fragment, index);
}

static void add_side_exit(struct body *body, size_t index, unsigned condition, uint64_t pc)
{
    const struct zs_path *path = body->fragment->path;
    struct zs_detour *exit =
        add_detour(body, ZS_DETOUR_EXIT, zs_emit_branch(body->fragment->code, condition));
    exit->fragment.state.pc = pc;
    exit->fragment.state.executed++;
    exit->owes_check &= needs_check(body, index);
    exit->is_rare = path->steps[index].odds >= HARDLY_EVER;
}

/* loop and jrcxz have only a short form. */
static void emit_short_conditional(struct body *body, size_t index)
{
    struct zs_fragment *fragment = body->fragment;
    const struct zs_insn *insn = &fragment->path->insns[index];
    struct zs_mark before = fragment->state;
    struct zs_code if_taken = zs_rewrite_short_branch(fragment->code, insn);
    zs_fragment_advance(fragment, zs_insn_end(insn));
    struct zs_code onward = zs_emit_short_jump(fragment->code);
    zs_aim_short(if_taken, fragment->code->address);
    fragment->state.pc = insn->target;
    zs_fragment_mark(fragment);
    fragment->state = before;
    add_side_exit(body, index, ZS_ALWAYS, insn->target);
    zs_aim_short(onward, fragment->code->address);
}

static void emit_conditional(struct body *body, size_t index)
{
    struct zs_fragment *fragment = body->fragment;
    const struct zs_path *path = fragment->path;
    const struct zs_insn *insn = &path->insns[index];
    unsigned condition = zs_insn_condition(insn);
    /* The last branch goes on where it mostly leads, unless that closes a loop. */
    bool taken = is_last(path, index)
                     ? path->usual == insn->target && insn->target != path->insns[0].address
                     : zs_path_takes_branch(path, index);
    taken &= condition != ZS_ALWAYS;
    uint64_t other = taken ? zs_insn_end(insn) : insn->target;
    if (exits_directly(fragment, index)) {
        zs_fragment_store_id(fragment, index + 1);
        zs_fragment_link(fragment, condition ^ taken, other);
    } else if (condition != ZS_ALWAYS) {
        add_side_exit(body, index, condition ^ taken, other);
    } else {
        emit_short_conditional(body, index);
    }
    zs_fragment_advance(fragment, taken ? insn->target : zs_insn_end(insn));
}

static void expect_target(struct body *body, size_t index, uint64_t target)
{
    struct zs_fragment *fragment = body->fragment;
    const struct zs_insn *insn = &fragment->path->insns[index];
    struct zs_detour *miss =
        add_detour(body, ZS_DETOUR_TRANSFER, zs_transfer_expect(fragment, insn, target));
    miss->insn = *insn;
    miss->is_rare = fragment->path->steps[index].odds >= HARDLY_EVER;
    zs_fragment_restore_rcx(fragment);
}

static void emit_inner_transfer(struct body *body, size_t index)
{
    struct zs_fragment *fragment = body->fragment;
    const struct zs_insn *insn = &fragment->path->insns[index];
    uint64_t target = fragment->path->insns[index + 1].address;
    bool is_unknown = insn->flow == ZS_FLOW_RETURN
                          ? body->returns[fragment->depth - 1].at == index
                          : insn->flow != ZS_FLOW_JUMP && insn->flow != ZS_FLOW_CALL;
    if (is_unknown)
        expect_target(body, index, target);
    if (zs_flow_is_call(insn->flow))
        body->returns[fragment->depth] = zs_inlined_plan_return(fragment->path, index);
    zs_transfer_pass(fragment, insn, target);
}

/* Writes what must be true before an instruction, in an order in which each step can rely on those
 * before it: a check may change the flags only ahead of bytes that are known to overwrite them. */
static void emit_guards(struct body *body, size_t index)
{
    struct zs_fragment *fragment = body->fragment;
    if (fragment->path->changeable && index >= body->compared) {
        struct zs_code if_changed = zs_guard_bytes(fragment, index, &body->compared);
        if (if_changed.at)
            add_detour(body, ZS_DETOUR_STALE, if_changed);
        zs_fragment_restore_flags(fragment);
    }
    if (index == body->check_at)
        emit_check(body, index);
    const struct zs_return_check *check = &body->returns[fragment->depth - (fragment->depth > 0)];
    if (fragment->depth > 0 && check->at == index &&
        fragment->path->insns[index].flow != ZS_FLOW_RETURN)
        add_detour(body, ZS_DETOUR_EXIT, zs_transfer_expect_return(fragment, check->offset));
}

static void emit_syscall(struct zs_fragment *fragment, const struct zs_insn *insn)
{
    zs_fragment_load_r10(fragment); /* the fourth argument */
    zs_fragment_call_out(fragment, ZS_KIND_SYSCALL);
    zs_fragment_copy(fragment, insn, true);
    fragment->state.flags |= ZS_MARK_AFTER_SYSCALL;
    zs_fragment_mark(fragment);
    zs_fragment_load_address(fragment, ZS_RCX, zs_insn_end(insn));
    fragment->state.flags &= (uint16_t)~ZS_MARK_AFTER_SYSCALL;
}

/* Leaves the code open, with the record complete. */
static struct zs_ending run_on(struct zs_fragment *fragment)
{
    zs_fragment_finish(fragment);
    return (struct zs_ending){.open = true, .open_pc = fragment->state.pc};
}

static struct zs_ending emit_call(struct body *body, const struct zs_insn *call)
{
    struct zs_fragment *fragment = body->fragment;
    struct zs_ending ending = {
        .open = true, .open_pc = zs_insn_end(call), .callee = fragment->path->usual};
    if (call->flow == ZS_FLOW_CALL)
        ending.callee = call->target;
    else if (ending.callee)
        expect_target(body, fragment->path->count - 1, ending.callee);
    ending.is_noted = zs_fragment_is_hot(fragment);
    enum zs_call_way direct = ending.is_noted ? ZS_CALL_NOTED : ZS_CALL_DIRECT;
    bool is_direct = call->flow == ZS_FLOW_CALL || ending.callee;
    struct zs_code field =
        zs_transfer_emit_call(fragment, call, is_direct ? direct : ZS_CALL_INDIRECT);
    if (is_direct)
        ending.call = field;
    else
        add_detour(body, ZS_DETOUR_DEPARTURE, field);
    return ending;
}

static struct zs_ending emit_end(struct body *body)
{
    struct zs_fragment *fragment = body->fragment;
    const struct zs_insn *last = &fragment->path->insns[fragment->path->count - 1];
    if (zs_flow_is_call(last->flow))
        return emit_call(body, last);
    if (last->flow <= ZS_FLOW_CONDITIONAL) {
        struct zs_ending ending = run_on(fragment);
        if (last->flow == ZS_FLOW_SYSCALL)
            zs_fragment_call_out(fragment, ZS_KIND_RETURNED);
        return ending;
    }
    if (zs_codemap_ends_resolver(&fragment->cache->space->code, last))
        zs_fragment_call_out(fragment, ZS_KIND_RESOLVED);
    zs_guard_last(fragment);
    if (last->flow == ZS_FLOW_JUMP) {
        zs_fragment_restore_rcx(fragment);
        zs_fragment_advance(fragment, last->target);
        if (!fragment->owes_check)
            return run_on(fragment);
        zs_fragment_leave(fragment);
    } else {
        zs_transfer_emit_leave(fragment, last);
    }
    zs_guard_land(fragment);
    return (struct zs_ending){0};
}

struct zs_ending zs_body_emit(struct zs_fragment *fragment, bool checks_first,
                              struct zs_detours *detours)
{
    const struct zs_recompiler *recompiler = fragment->cache->recompiler;
    const struct zs_path *path = fragment->path;
    enum zs_switch_kind switches =
        path->count == 1 ? zs_switch_kind_of(&fragment->cache->space->code, path->insns)
                         : ZS_SWITCH_NONE;
    struct body body = {.fragment = fragment,
                        .detours = detours,
                        .checks_first = checks_first,
                        .has_checked = recompiler->has_values || switches,
                        .check_at = SIZE_MAX};
    /* Values go straight into the record, so its slot must be settled before the first. */
    if (body.has_checked)
        zs_guard_without_flags(fragment);
    else
        place_check(&body);
    if (switches)
        zs_switch_begin(fragment, switches);
    for (size_t i = 0; i < path->count; i++) {
        const struct zs_insn *insn = &path->insns[i];
        emit_guards(&body, i);
        zs_values_before(fragment, i);
        if (insn->flow == ZS_FLOW_NEXT)
            emit_plain(&body, i);
        else if (insn->flow == ZS_FLOW_CONDITIONAL)
            emit_conditional(&body, i);
        else if (insn->flow == ZS_FLOW_SYSCALL)
            emit_syscall(fragment, insn);
        else if (!is_last(path, i))
            emit_inner_transfer(&body, i);
    }
    if (!switches)
        return emit_end(&body);
    zs_switch_end(fragment);
    return (struct zs_ending){.open = true, .open_pc = fragment->state.pc};
}

static void emit_stale_exit(struct zs_fragment *fragment)
{
    zs_fragment_finish(fragment);
    zs_aim(zs_emit_branch(fragment->code, ZS_ALWAYS),
           zs_fragment_add_stub(fragment, ZS_KIND_STALE, fragment->state.pc, fragment->entry));
}

static void emit_missed_transfer(struct zs_fragment *fragment, const struct zs_insn *insn)
{
    if (!zs_flow_is_call(insn->flow)) {
        zs_transfer_emit_leave(fragment, insn);
        return;
    }
    struct zs_code call = zs_transfer_emit_call(fragment, insn, ZS_CALL_INDIRECT);
    fragment->target = ZS_NONE;
    zs_fragment_link(fragment, ZS_ALWAYS, zs_insn_end(insn));
    zs_aim(call, fragment->code->address);
    zs_transfer_emit_departure(fragment, zs_insn_end(insn));
}

void zs_body_emit_detour(const struct zs_detour *detour, struct zs_section *section)
{
    struct zs_fragment fragment = detour->fragment;
    fragment.section = section;
    fragment.code = &section->code;
    zs_aim(detour->field, section->code.address);
    if (detour->kind == ZS_DETOUR_DEPARTURE) {
        zs_transfer_emit_departure(&fragment, fragment.state.pc);
        return;
    }
    zs_fragment_mark(&fragment);
    zs_fragment_restore_flags(&fragment);
    zs_transfer_catch_up(&fragment);
    if (detour->owes_check)
        zs_guard_without_flags(&fragment);
    if (detour->kind == ZS_DETOUR_EXIT)
        zs_fragment_leave(&fragment);
    else if (detour->kind == ZS_DETOUR_STALE)
        emit_stale_exit(&fragment);
    else
        emit_missed_transfer(&fragment, &detour->insn);
}
