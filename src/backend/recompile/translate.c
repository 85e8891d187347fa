#include "backend/recompile/translate.h"

#include "backend/recompile/fragment.h"
#include "backend/recompile/rewrite.h"
#include "base/util.h"

/* The most fragments that one miss translates. Those after the first are where calls and jumps are
 * about to lead. */
enum { BATCH = 6, LOOP_ALIGNMENT = 32 };

/* A conditional branch that cannot go straight to its target, because the record is not ready. */
struct side_exit {
    struct zs_code field;
    struct zs_mark state;
    bool r11_changed;
};

struct body {
    struct zs_fragment *fragment;
    struct side_exit exits[ZS_PATH_MAX_INSNS];
    size_t exit_count;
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
    bool last = index + 1 == path->count;
    switch (insn->flow) {
    case ZS_FLOW_CONDITIONAL:
        if (zs_path_takes_branch(path, index))
            return !is_bounded(path, zs_insn_end(insn));
        return !is_bounded(path, insn->target) || (last && !is_bounded(path, zs_insn_end(insn)));
    case ZS_FLOW_JUMP:
    case ZS_FLOW_CALL:
        return last && !is_bounded(path, insn->target);
    case ZS_FLOW_NEXT:
    case ZS_FLOW_SYSCALL:
        return last && !is_bounded(path, zs_insn_end(insn));
    default:
        return true;
    }
}

/* The cheapest place is just before an instruction that overwrites the flags anyway, as late as can
 * be so that earlier exits skip it. */
static void place_check(struct body *body)
{
    struct zs_fragment *fragment = body->fragment;
    const struct zs_path *path = fragment->path;
    bool has_values = fragment->cache->recompiler->has_values;
    size_t exit = 0;
    while (!has_values && exit < path->count && !leaves_unbounded(path, exit))
        exit++;
    body->check_at = SIZE_MAX;
    if (exit == path->count)
        return;
    /* Values go straight into the record, so its slot must be settled before the first. */
    size_t latest = has_values ? 0 : exit;
    for (size_t i = 0; i <= latest; i++) {
        if (!has_values && (path->insns[i].traits & ZS_INSN_RESETS_FLAGS))
            body->check_at = i;
        if (path->insns[i].gprs_used >> ZS_R11 & 1)
            break;
    }
    if (body->check_at != SIZE_MAX)
        return;
    /* Swapping r11 as well would put the way out beyond a short branch. */
    const struct zs_insn *insn = &path->insns[exit];
    if (!has_values && exit + 1 == path->count && insn->flow > ZS_FLOW_CONDITIONAL &&
        !(insn->gprs_used >> ZS_R11 & 1))
        fragment->owes_check = true;
    else
        zs_guard_without_flags(fragment);
}

/* The usual conditional branch stores its id whether it is taken or not, and stays one branch. */
static bool exits_directly(const struct zs_fragment *fragment, size_t index)
{
    const struct zs_insn *insn = &fragment->path->insns[index];
    return insn->flow == ZS_FLOW_CONDITIONAL && !fragment->cache->recompiler->has_values &&
           !(fragment->state.flags & ZS_MARK_APP_R11) &&
           !zs_path_takes_branch(fragment->path, index) && zs_insn_condition(insn) != ZS_ALWAYS;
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
    if (index + 1 < fragment->path->count && !(insn->gprs_used >> ZS_R11 & 1) &&
        exits_directly(fragment, index + 1))
        store_id(body, index + 1);
    zs_fragment_copy(fragment, insn, true);
    zs_values_after(fragment, index);
}

static void add_side_exit(struct body *body, unsigned condition, uint64_t pc)
{
    struct zs_fragment *fragment = body->fragment;
    struct side_exit *exit = &body->exits[body->exit_count++];
    *exit = (struct side_exit){zs_emit_branch(fragment->code, condition), fragment->state,
                               fragment->r11_changed};
    exit->state.pc = pc;
    exit->state.executed++;
}

static void emit_conditional(struct body *body, size_t index)
{
    struct zs_fragment *fragment = body->fragment;
    const struct zs_insn *insn = &fragment->path->insns[index];
    unsigned condition = zs_insn_condition(insn);
    uint64_t next = zs_insn_end(insn);
    if (exits_directly(fragment, index)) {
        store_id(body, index);
        zs_fragment_link(fragment, condition, insn->target, false);
    } else if (zs_path_takes_branch(fragment->path, index)) {
        add_side_exit(body, condition ^ 1, next);
        next = insn->target;
    } else if (condition != ZS_ALWAYS) {
        add_side_exit(body, condition, insn->target);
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
    zs_fragment_call_out(fragment, ZS_KIND_SYSCALL);
    zs_fragment_copy(fragment, insn, true);
    fragment->state.flags |= ZS_MARK_AFTER_SYSCALL;
    zs_fragment_mark(fragment);
    zs_emit_constant(fragment->code, ZS_RCX, zs_insn_end(insn));
    fragment->state.flags &= (uint8_t)~ZS_MARK_AFTER_SYSCALL;
}

static void emit_side_exits(struct body *body)
{
    struct zs_fragment *fragment = body->fragment;
    for (size_t i = 0; i < body->exit_count; i++) {
        zs_aim(body->exits[i].field, fragment->code->address);
        fragment->state = body->exits[i].state;
        fragment->r11_changed = body->exits[i].r11_changed;
        zs_fragment_mark(fragment);
        zs_fragment_leave(fragment);
    }
}

/* Returns true if it leaves the code open, where a call has returned. */
static bool emit_end(struct body *body)
{
    struct zs_fragment *fragment = body->fragment;
    const struct zs_insn *last = &fragment->path->insns[fragment->path->count - 1];
    if (last->flow <= ZS_FLOW_CONDITIONAL && body->stored_id == fragment->state.executed) {
        zs_fragment_link(fragment, ZS_ALWAYS, fragment->state.pc, false);
        return false;
    }
    if (zs_codemap_ends_resolver(&fragment->cache->space->code, last))
        zs_fragment_call_out(fragment, ZS_KIND_RESOLVED);
    zs_guard_last(fragment);
    if (last->flow > ZS_FLOW_JUMP)
        return zs_transfer_emit(fragment, last);
    if (last->flow == ZS_FLOW_JUMP) {
        zs_fragment_restore(fragment, ZS_RCX);
        zs_fragment_advance(fragment, last->target);
    }
    zs_fragment_leave(fragment);
    zs_guard_land(fragment);
    return false;
}

static bool emit_body(struct zs_fragment *fragment)
{
    const struct zs_path *path = fragment->path;
    struct body body;
    body.fragment = fragment;
    body.exit_count = body.stored_id = 0;
    place_check(&body);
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
    bool open = emit_end(&body);
    if (open && body.exit_count > 0) {
        zs_fragment_link(fragment, ZS_ALWAYS, fragment->state.pc, true);
        open = false;
    }
    emit_side_exits(&body);
    return open;
}

/* Gives the path its ids. */
static bool define_path(struct zs_fragment *fragment)
{
    struct zs_cache *cache = fragment->cache;
    struct zs_recompiler *recompiler = cache->recompiler;
    struct zs_session *session = cache->space->session;
    const struct zs_path *path = fragment->path;
    if (session->options->memory) {
        zs_access_plan_build(path->insns, path->count, &recompiler->plan);
        fragment->plan = &recompiler->plan;
    }
    uint32_t id =
        zs_writer_add_path(session->writer, path->module, path->insns, path->count, fragment->plan);
    if (id != recompiler->shapes.count || !zs_vec_reserve(&recompiler->shapes, path->count))
        return false;
    enum zs_landmark landmark = zs_codemap_landmark(&cache->space->code, path->insns[0].address);
    for (size_t i = 0; i < path->count; i++) {
        unsigned values =
            recompiler->captures_sp + (fragment->plan ? fragment->plan->values_through[i] : 0U);
        recompiler->shapes.items[recompiler->shapes.count++] =
            (struct zs_record_shape){(uint16_t)(1 + 2 * values), (uint8_t)(i + 1),
                                     path->insns[i].flow & 15U, landmark & 15U};
    }
    fragment->state.first_id = id;
    return true;
}

/* One miss's work. Its fragments are published together, once none is left open. */
struct batch {
    struct zs_cache *cache;
    struct zs_arena *arena;
    uint32_t done[BATCH];
    size_t done_count;
    uint64_t wanted[BATCH];
    size_t wanted_count;
    bool open; /* the code runs on into whatever is written next, to go on at `open_pc` */
    uint64_t open_pc;
};

static struct zs_fragment start(const struct batch *batch, uint64_t pc)
{
    return (struct zs_fragment){.cache = batch->cache,
                                .arena = batch->arena,
                                .code = &batch->arena->code,
                                .path = &batch->cache->recompiler->path,
                                .target = ZS_NONE,
                                .state = {.pc = pc, .phase = ZS_PHASE_CLOSED}};
}

/* Translates the path that has been fetched. */
static void add_fragment(struct batch *batch)
{
    struct zs_cache *cache = batch->cache;
    const struct zs_path *path = &cache->recompiler->path;
    const struct zs_insn *last = &path->insns[path->count - 1];
    struct zs_fragment fragment = start(batch, path->insns[0].address);
    struct zs_code *code = fragment.code;
    fragment.target = zs_cache_target(cache, fragment.state.pc);
    if (fragment.target == ZS_NONE || !define_path(&fragment)) {
        cache->exhausted = true;
        return;
    }
    zs_fragment_mark(&fragment);
    if (!batch->open && last->target == fragment.state.pc)
        zs_emit_nops(code, -code->address % LOOP_ALIGNMENT);
    zs_emit_patch_room(code);
    struct zs_target *target = &cache->targets.items[fragment.target];
    target->entry = code->address;
    target->first_id = fragment.state.first_id;
    target->size = path->size;
    target->fallen_into = batch->open;
    batch->done[batch->done_count++] = fragment.target;

    if (path->changeable)
        zs_guard_bytes(&fragment);
    zs_emit_patchable_add(code, ZS_R11, sizeof(uint32_t));
    fragment.state.phase = ZS_PHASE_OPEN;
    zs_fragment_mark(&fragment);
    batch->open = emit_body(&fragment);
    batch->open_pc = zs_insn_end(last);
    if (last->flow == ZS_FLOW_CALL || last->flow == ZS_FLOW_JUMP)
        batch->wanted[batch->wanted_count++] = last->target;
}

static bool is_translated(const struct zs_cache *cache, uint64_t pc)
{
    const struct zs_target *target = zs_cache_find(cache, pc);
    return target && target->entry;
}

static bool fetch_ahead(struct batch *batch, uint64_t pc)
{
    struct zs_cache *cache = batch->cache;
    struct zs_path *path = &cache->recompiler->path;
    /* Where code can change, what has not been reached may not have been written. */
    return batch->done_count < BATCH && !path->changeable && !cache->exhausted &&
           !is_translated(cache, pc) && zs_arena_is_near(batch->arena, pc) &&
           zs_arena_has_room(batch->arena) && zs_fetch_path(&cache->fetcher, pc, path) &&
           !path->changeable;
}

static void finish_batch(struct batch *batch)
{
    while (batch->open || batch->wanted_count > 0) {
        uint64_t pc = batch->open ? batch->open_pc : batch->wanted[--batch->wanted_count];
        if (fetch_ahead(batch, pc)) {
            add_fragment(batch);
        } else if (batch->open) {
            struct zs_fragment fragment = start(batch, pc);
            zs_fragment_link(&fragment, ZS_ALWAYS, pc, true);
            batch->open = false;
        }
    }
    for (size_t i = 0; i < batch->done_count && !batch->cache->exhausted; i++)
        zs_cache_publish(batch->cache, batch->done[i]);
}

const struct zs_target *zs_translate(struct zs_cache *cache, uint64_t pc, bool indirect,
                                     struct zs_injector *injector, const char **obstacle)
{
    static const char no_room[] = "filled the code cache, or left no memory for it";
    const struct zs_target *known = zs_cache_find(cache, pc);
    bool needs_fragment = !known || !known->entry,
         needs_pad = indirect && !(known && known->has_pad);
    *obstacle = no_room;
    if (cache->exhausted)
        return NULL;
    if (!needs_fragment && !needs_pad)
        return known;
    if (needs_fragment && !zs_fetch_path(&cache->fetcher, pc, &cache->recompiler->path)) {
        *obstacle = cache->recompiler->path.obstacle;
        return NULL;
    }
    struct batch batch = {.cache = cache, .arena = zs_cache_arena_for(cache, pc, injector)};
    if (!batch.arena)
        return NULL;

    volatile uint64_t *bucket = zs_field(&cache->outpost.table, pc % ZS_TABLE_COUNT * sizeof pc);
    uint64_t pad = 0;
    if (needs_pad) {
        struct zs_fragment fragment = start(&batch, pc);
        pad = zs_transfer_emit_pad(&fragment, pc, *bucket);
        batch.open = true;
        batch.open_pc = pc;
    }
    if (needs_fragment)
        add_fragment(&batch);
    finish_batch(&batch);
    if (cache->exhausted)
        return NULL;
    struct zs_target *target = zs_cache_find(cache, pc);
    if (pad) {
        __atomic_store_n(bucket, pad, __ATOMIC_RELEASE);
        target->has_pad = true;
    }
    return target;
}
