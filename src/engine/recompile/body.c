#include "engine/recompile/body.h"

#include "base/util.h"
#include "engine/recompile/rewrite.h"

struct body {
    struct zs_fragment *fragment;
    struct zs_detours *detours;
    size_t check_at;  /* the limit is checked before this instruction, with the flags */
    size_t stored_id; /* one more than the instruction whose id is in the record already */
};

/* Any cycle of fragments has an edge that is not forward within a page, and only those are checked.
 * ZS_SLOT_SLACK covers the rest. */
static bool is_bounded(const struct zs_path *path, uint64_t to)
{
    uint64_t from = path->insns[0].address;
    return to > from && to / ZS_PAGE_SIZE == from / ZS_PAGE_SIZE;
}

static bool leaves_unbounded(const struct zs_path *path, size_t index)
{
    const struct zs_insn *insn = &path->insns[index];
    bool onward = !is_bounded(path, zs_insn_end(insn));
    switch (insn->flow) {
    case ZS_FLOW_CONDITIONAL:
        if (zs_path_takes_branch(path, index))
            return onward;
        return !is_bounded(path, insn->target) || (index + 1 == path->count && onward);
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

/* The instruction before which the limit must have been checked, or the path's length if none. */
static size_t check_deadline(const struct zs_path *path, bool checks_first)
{
    for (size_t i = 0; i < path->count; i++) {
        bool exits = path->insns[i].flow == ZS_FLOW_CONDITIONAL || i + 1 == path->count;
        if (exits && (checks_first || leaves_unbounded(path, i)))
            return i;
    }
    return path->count;
}

/* The cheapest place is just before an instruction that overwrites the flags anyway, as late as can
 * be so that earlier exits skip it. */
static void place_check(struct body *body, bool checks_first)
{
    struct zs_fragment *fragment = body->fragment;
    const struct zs_path *path = fragment->path;
    /* Values go straight into the record, so its slot must be settled before the first. */
    bool has_values = fragment->cache->recompiler->has_values;
    size_t deadline = has_values ? 0 : check_deadline(path, checks_first);
    if (deadline == path->count)
        return;
    for (size_t i = 0; i <= deadline && !has_values; i++) {
        if (path->insns[i].traits & ZS_INSN_RESETS_FLAGS)
            body->check_at = i;
        if (zs_insn_uses(&path->insns[i], ZS_R11))
            break;
    }
    if (body->check_at != SIZE_MAX)
        return;
    /* Swapping r11 as well would put the way out beyond a short branch. */
    const struct zs_insn *insn = &path->insns[deadline];
    fragment->owes_check = !has_values && insn->flow > ZS_FLOW_CONDITIONAL &&
                           !zs_flow_is_call(insn->flow) && !zs_insn_uses(insn, ZS_R11);
    if (!fragment->owes_check)
        zs_guard_without_flags(fragment);
}

/* The usual conditional branch stores its id whether it is taken or not, and stays one branch. One
 * that seldom leaves the path is better off storing it on a detour. */
static bool exits_directly(const struct zs_fragment *fragment, size_t index)
{
    const struct zs_insn *insn = &fragment->path->insns[index];
    bool is_rare = (fragment->path->rare_exits >> index & 1) && index + 1 < fragment->path->count;
    return insn->flow == ZS_FLOW_CONDITIONAL && !fragment->cache->recompiler->has_values &&
           !(fragment->state.flags & ZS_MARK_APP_R11) && !is_rare &&
           zs_insn_condition(insn) != ZS_ALWAYS;
}

static void store_id(struct body *body, size_t index)
{
    struct zs_fragment *fragment = body->fragment;
    if (body->stored_id != index + 1)
        zs_emit_store_word(fragment->code, zs_at(ZS_R11, 0),
                           fragment->state.first_id + (uint32_t)index);
    body->stored_id = index + 1;
}

static void emit_plain(struct body *body, size_t index)
{
    struct zs_fragment *fragment = body->fragment;
    const struct zs_insn *insn = &fragment->path->insns[index];
    /* Storing the id before a compare lets the processor fuse that with its branch. */
    if (index + 1 < fragment->path->count && !zs_insn_uses(insn, ZS_R11) &&
        exits_directly(fragment, index + 1))
        store_id(body, index + 1);
    zs_fragment_copy(fragment, insn, true);
    zs_values_after(fragment, index);
}

static void add_side_exit(struct body *body, unsigned condition, uint64_t pc)
{
    struct zs_fragment *fragment = body->fragment;
    struct zs_detour *exit = &body->detours->items[body->detours->count++];
    *exit = (struct zs_detour){ZS_DETOUR_EXIT, zs_emit_branch(fragment->code, condition),
                               fragment->state, fragment->target, fragment->r11_changed};
    exit->state.pc = pc;
    exit->state.executed++;
}

static void emit_conditional(struct body *body, size_t index)
{
    struct zs_fragment *fragment = body->fragment;
    const struct zs_insn *insn = &fragment->path->insns[index];
    unsigned condition = zs_insn_condition(insn);
    bool taken = zs_path_takes_branch(fragment->path, index);
    uint64_t next = taken ? insn->target : zs_insn_end(insn),
             other = taken ? zs_insn_end(insn) : insn->target;
    if (exits_directly(fragment, index)) {
        store_id(body, index);
        zs_fragment_link(fragment, condition ^ taken, other);
    } else if (condition != ZS_ALWAYS) {
        add_side_exit(body, condition ^ taken, other);
    } else {
        struct zs_mark before = fragment->state;
        struct zs_code if_taken = zs_rewrite_short_branch(fragment->code, insn);
        zs_fragment_advance(fragment, next);
        struct zs_code onward = zs_emit_short_jump(fragment->code);
        zs_aim_short(if_taken, fragment->code->address);
        fragment->state.pc = insn->target;
        zs_fragment_mark(fragment);
        fragment->state = before;
        add_side_exit(body, ZS_ALWAYS, insn->target);
        zs_aim_short(onward, fragment->code->address);
    }
    zs_fragment_advance(fragment, next);
}

static void emit_syscall(struct zs_fragment *fragment, const struct zs_insn *insn)
{
    zs_fragment_load_r10(fragment); /* the fourth argument */
    zs_fragment_call_out(fragment, ZS_KIND_SYSCALL);
    zs_fragment_copy(fragment, insn, true);
    fragment->state.flags |= ZS_MARK_AFTER_SYSCALL;
    zs_fragment_mark(fragment);
    zs_emit_constant(fragment->code, ZS_RCX, zs_insn_end(insn));
    fragment->state.flags &= (uint8_t)~ZS_MARK_AFTER_SYSCALL;
}

static struct zs_code emit_end(struct body *body)
{
    struct zs_fragment *fragment = body->fragment;
    const struct zs_insn *last = &fragment->path->insns[fragment->path->count - 1];
    if (zs_flow_is_call(last->flow)) {
        struct zs_code field = zs_transfer_emit_call(fragment, last);
        if (last->flow == ZS_FLOW_CALL)
            return field;
        body->detours->items[body->detours->count++] = (struct zs_detour){
            .kind = ZS_DETOUR_DEPARTURE, .field = field, .state = fragment->state};
    } else if (last->flow == ZS_FLOW_CONDITIONAL && body->stored_id == fragment->state.executed) {
        zs_fragment_link(fragment, ZS_ALWAYS, fragment->state.pc);
    } else {
        if (zs_codemap_ends_resolver(&fragment->cache->space->code, last))
            zs_fragment_call_out(fragment, ZS_KIND_RESOLVED);
        zs_guard_last(fragment);
        if (last->flow == ZS_FLOW_JUMP) {
            zs_fragment_restore_rcx(fragment);
            zs_fragment_advance(fragment, last->target);
        }
        if (last->flow <= ZS_FLOW_JUMP)
            zs_fragment_leave(fragment);
        else
            zs_transfer_emit_leave(fragment, last);
        zs_guard_land(fragment);
    }
    return (struct zs_code){0};
}

struct zs_code zs_body_emit(struct zs_fragment *fragment, bool checks_first,
                            struct zs_detours *detours)
{
    const struct zs_path *path = fragment->path;
    struct body body = {.fragment = fragment, .detours = detours, .check_at = SIZE_MAX};
    place_check(&body, checks_first);
    if (fragment->cache->recompiler->captures_sp)
        zs_emit_store(fragment->code, zs_value_operand(fragment->next_value++), ZS_RSP);
    for (size_t i = 0; i < path->count; i++) {
        const struct zs_insn *insn = &path->insns[i];
        if (i == body.check_at)
            zs_guard_with_flags(fragment);
        zs_values_before(fragment, i);
        if (insn->flow == ZS_FLOW_NEXT)
            emit_plain(&body, i);
        else if (insn->flow == ZS_FLOW_CONDITIONAL)
            emit_conditional(&body, i);
        else if (insn->flow == ZS_FLOW_SYSCALL)
            emit_syscall(fragment, insn);
        else if (i + 1 < path->count)
            zs_fragment_advance(fragment, insn->target);
    }
    return emit_end(&body);
}

void zs_body_emit_detour(struct zs_fragment *fragment, const struct zs_detour *detour)
{
    zs_aim(detour->field, fragment->code->address);
    if (detour->kind == ZS_DETOUR_DEPARTURE) {
        zs_transfer_emit_departure(fragment, detour->state.pc);
        return;
    }
    fragment->target = detour->owner;
    fragment->state = detour->state;
    fragment->r11_changed = detour->r11_changed;
    zs_fragment_mark(fragment);
    zs_fragment_leave(fragment);
}
