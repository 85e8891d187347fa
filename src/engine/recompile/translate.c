#include "engine/recompile/translate.h"

#include "base/util.h"
#include "engine/recompile/body.h"
#include "engine/recompile/heat.h"

/* The most fragments that one miss translates. Those after the first are where it is about to
 * lead. */
enum { BATCH = 12, LOOP_ALIGNMENT = 32, MAX_DETOURS = 2 * ZS_BODY_MAX_DETOURS };

/* One miss's work. Existing code is led to it only once all of it is written. */
struct batch {
    struct zs_code_cache *cache;
    struct zs_arena *arena;
    struct zs_section *section;
    size_t fragments;
    unsigned round; /* above 0, it replaces fragments that have run */
    uint64_t
        open_pc; /* with `open`, the code runs on into whatever is written next, to go on here */
    bool open;
    struct zs_detours detours;
    uint64_t callees[BATCH];
    size_t callee_count;
    uint32_t written[3 * BATCH]; /* fragments and thresholds */
    size_t written_count;
};

static void add_shapes(struct zs_fragment *fragment)
{
    struct zs_recompiler *recompiler = fragment->cache->recompiler;
    const struct zs_path *path = fragment->path;
    for (size_t i = 0; i < path->count; i++) {
        unsigned values = fragment->plan ? fragment->plan->values_through[i] : 0U;
        recompiler->shapes.items[recompiler->shapes.count++] =
            (struct zs_record_shape){.words = (uint16_t)(1 + 2 * values),
                                     .instructions = (uint8_t)(i + 1),
                                     .flow = path->insns[i].flow & 15U,
                                     .takes_branch = zs_path_takes_branch(path, i),
                                     .is_last = i + 1 == path->count};
    }
}

/* Gives the path its ids, which are those of an equal path if any process has had one. */
static bool define_path(struct zs_fragment *fragment)
{
    struct zs_code_cache *cache = fragment->cache;
    struct zs_recompiler *recompiler = cache->recompiler;
    struct zs_session *session = cache->space->session;
    const struct zs_path *path = fragment->path;
    if (session->options->memory) {
        zs_codemap_place_probes(&cache->space->code, recompiler->path.insns, path->count);
        zs_access_plan_build(path->insns, path->count, &recompiler->plan);
        fragment->plan = &recompiler->plan;
    }
    struct zs_writer_path stored = {.insns = path->insns,
                                    .count = path->count,
                                    .modules = path->modules,
                                    .plan = fragment->plan};
    if (!zs_vec_reserve(&recompiler->shapes, path->count))
        return false;
    uint32_t id = fragment->state.first_id = zs_writer_intern_path(session->writer, &stored);
    if (id == recompiler->shapes.count)
        add_shapes(fragment);
    return id != ZS_NO_ID;
}

static struct zs_fragment start(const struct batch *batch, uint64_t pc)
{
    return (struct zs_fragment){.cache = batch->cache,
                                .arena = batch->arena,
                                .unit = zs_code_cache_unit_for(batch->cache, batch->arena, pc),
                                .section = batch->section,
                                .code = &batch->section->code,
                                .path = &batch->cache->recompiler->path,
                                .target = ZS_NONE,
                                .state = {.pc = pc, .phase = ZS_PHASE_CLOSED}};
}

static void leave_open(struct batch *batch, uint64_t pc)
{
    batch->open = true;
    batch->open_pc = pc;
}

/* Ends open code with a jump, and uses the place after it for the detours. */
static void close_code(struct batch *batch)
{
    if (batch->open)
        zs_code_cache_link(batch->cache, batch->arena,
                           zs_emit_branch(&batch->section->code, ZS_ALWAYS), batch->open_pc,
                           ZS_NONE);
    batch->open = false;
    for (size_t i = 0; i < batch->detours.count; i++) {
        const struct zs_detour *detour = &batch->detours.items[i];
        zs_body_emit_detour(detour,
                            detour->is_rare ? &batch->arena->sections[ZS_COLD] : batch->section);
    }
    batch->detours.count = 0;
}

static struct zs_target *threshold_of(const struct batch *batch, uint64_t callee)
{
    return zs_code_cache_find(batch->cache,
                              zs_code_cache_threshold_key(batch->cache, batch->arena, callee));
}

/* The calls in this arena go to the newest threshold of their callee. */
static void add_threshold(struct batch *batch, struct zs_target *threshold, uint64_t callee)
{
    uint32_t index = (uint32_t)(threshold - batch->cache->targets.items);
    struct zs_fragment fragment = start(batch, callee);
    close_code(batch);
    zs_code_cache_claim(batch->cache, index);
    threshold = &batch->cache->targets.items[index];
    bool first = !threshold->entry;
    threshold->entry = fragment.code->address;
    threshold->noting_size =
        (uint8_t)(zs_transfer_emit_threshold(&fragment, callee) - threshold->entry);
    /* Only calls in this batch wait for a first one, and they must be whole before it is reached.
     */
    if (first)
        zs_code_cache_publish(batch->cache, index);
    else
        batch->written[batch->written_count++] = index;
    leave_open(batch, callee);
}

static void link_call(struct batch *batch, const struct zs_ending *ending)
{
    uint64_t callee = ending->callee;
    struct zs_code_cache *cache = batch->cache;
    uint32_t index = zs_code_cache_target(cache, callee);
    if (index != ZS_NONE && !cache->targets.items[index].is_callee) {
        /* It must be translated anew, to check the limit first. */
        cache->targets.items[index].is_callee = true;
        zs_code_cache_drop(cache, &cache->targets.items[index]);
    }
    zs_code_cache_link_call(cache, batch->arena, ending->call, callee, ending->is_noted);
    batch->callees[batch->callee_count++] = callee;
}

/* Whether all the code that the path has or expects lies in the range. */
static bool stays_within(const struct zs_path *path, struct zs_range range)
{
    if (path->page_count > 1 || (path->usual && !zs_range_has(range, path->usual)))
        return false;
    for (const struct zs_insn *insn = path->insns; insn < path->insns + path->count; insn++) {
        bool is_direct = insn->flow == ZS_FLOW_CONDITIONAL || insn->flow == ZS_FLOW_JUMP ||
                         insn->flow == ZS_FLOW_CALL;
        if (!zs_range_has(range, zs_insn_end(insn)) ||
            (is_direct && !zs_range_has(range, insn->target)))
            return false;
    }
    return true;
}

/* Makes the fragment its target's, in place of any other. */
static bool claim_target(struct batch *batch, struct zs_fragment *fragment)
{
    struct zs_code_cache *cache = batch->cache;
    fragment->target = zs_code_cache_target(cache, fragment->state.pc);
    if (fragment->target == ZS_NONE || !define_path(fragment))
        return false;
    zs_heat_start(cache, fragment->path, fragment->state.first_id, batch->round > 0);
    zs_code_cache_claim(cache, fragment->target);
    struct zs_target *target = &cache->targets.items[fragment->target];
    zs_code_cache_drop(cache, target);
    target->is_movable =
        fragment->unit->arena && stays_within(fragment->path, fragment->unit->range);
    target->first_id = fragment->state.first_id;
    target->round = (uint8_t)batch->round;
    return zs_code_cache_enlist(cache, fragment->target, fragment->path);
}

/* Translates the path that has been selected. */
static void add_fragment(struct batch *batch)
{
    struct zs_code_cache *cache = batch->cache;
    const struct zs_path *path = &cache->recompiler->path;
    uint64_t pc = path->insns[0].address;
    struct zs_fragment fragment = start(batch, pc);
    struct zs_code *code = fragment.code;
    if (!claim_target(batch, &fragment)) {
        cache->exhausted = true;
        return;
    }
    bool is_callee = cache->targets.items[fragment.target].is_callee;
    struct zs_target *threshold = is_callee ? threshold_of(batch, pc) : NULL;
    if (threshold)
        add_threshold(batch, threshold, pc);
    if (batch->detours.count + ZS_BODY_MAX_DETOURS > MAX_DETOURS)
        close_code(batch);
    zs_fragment_mark(&fragment);
    if (!batch->open && path->insns[path->count - 1].target == pc)
        zs_emit_nops(code, -code->address % LOOP_ALIGNMENT);
    zs_emit_patch_room(code);
    struct zs_target *target = &cache->targets.items[fragment.target];
    fragment.entry = target->entry = code->address;
    target->fallen_into = batch->open;
    batch->written[batch->written_count++] = fragment.target;
    batch->fragments++;
    /* Not before, since code that moves may run into its entry. */
    if (!target->is_movable)
        fragment.unit = zs_units_transient(&cache->units);

    if (zs_codemap_landmark(&cache->space->code, pc) == ZS_LANDMARK_ENTRY)
        zs_guard_entry(&fragment);
    zs_emit_patchable_add(code, ZS_R11, sizeof(uint32_t));
    fragment.state.phase = ZS_PHASE_OPEN;
    zs_fragment_mark(&fragment);
    struct zs_ending ending = zs_body_emit(&fragment, is_callee, &batch->detours);
    batch->open = ending.open;
    batch->open_pc = ending.open_pc;
    if (ending.call.at)
        link_call(batch, &ending);
    /* Only a call or a jump makes it likely that what comes next will run. */
    if (batch->round == 0 && path->insns[path->count - 1].flow <= ZS_FLOW_CONDITIONAL)
        close_code(batch);
}

static bool select_path(struct zs_code_cache *cache, uint64_t pc, unsigned round)
{
    struct zs_heat_walk walk = zs_heat_walk(cache);
    walk.guide.is_very_hot = round > 1;
    struct zs_recompiler *recompiler = cache->recompiler;
    if (round == 0)
        return zs_select_path(&cache->selector, pc, NULL, &recompiler->path);
    return zs_routes_select(&recompiler->routes, &cache->space->memory, &cache->selector, pc, round,
                            &walk.guide, &recompiler->path);
}

/* Whether the batch should go on with `pc`, whose path is then selected. */
static bool select_ahead(struct batch *batch, uint64_t pc)
{
    struct zs_code_cache *cache = batch->cache;
    if (batch->fragments == BATCH || cache->exhausted)
        return false;
    if (!zs_arena_is_near(batch->arena, pc) || !zs_arena_has_room(batch->arena))
        return false;
    if (batch->round > 0)
        return zs_heat_is_warm(cache, zs_code_cache_find(cache, pc), batch->round) &&
               select_path(cache, pc, batch->round);
    return !zs_code_cache_is_translated(cache, pc) && select_path(cache, pc, 0);
}

static void finish_batch(struct batch *batch)
{
    for (size_t next = 0; batch->open || next < batch->callee_count;) {
        if (!batch->open)
            close_code(batch);
        uint64_t pc = batch->open ? batch->open_pc : batch->callees[next++];
        if (select_ahead(batch, pc)) {
            add_fragment(batch);
            continue;
        }
        struct zs_target *threshold = batch->open ? NULL : threshold_of(batch, pc);
        if (threshold && !threshold->entry)
            add_threshold(batch, threshold, pc);
        close_code(batch);
    }
    close_code(batch);
    for (size_t i = 0; i < batch->written_count && !batch->cache->exhausted; i++)
        zs_code_cache_publish(batch->cache, batch->written[i]);
}

static uint64_t add_pad(struct batch *batch, uint64_t pc, uint64_t next_pad)
{
    struct zs_fragment fragment = start(batch, pc);
    struct zs_operand link = zs_arena_add_literal(batch->arena, next_pad);
    uint64_t pad = zs_transfer_emit_pad(&fragment, pc, link);
    struct zs_unit *unit = fragment.unit;
    struct zs_unit_pad noted = {zs_code_cache_target(batch->cache, pc),
                                (uint32_t)(pad - unit->arena_address),
                                (uint32_t)((uint64_t)link.offset - unit->arena_address)};
    if (unit->arena)
        unit->is_lost |= !zs_vec_push(&unit->pads, noted);
    leave_open(batch, pc);
    return pad;
}

static bool translate(struct zs_code_cache *cache, uint64_t pc, bool needs_pad, unsigned round,
                      struct zs_injector *injector, const char **obstacle)
{
    bool needs_fragment = round > 0 || !zs_code_cache_is_translated(cache, pc);
    if (needs_fragment && !select_path(cache, pc, round)) {
        *obstacle = cache->recompiler->path.obstacle;
        return false;
    }
    struct zs_detour detours[MAX_DETOURS];
    struct zs_arena *arena = zs_code_cache_arena_for(cache, pc, injector);
    if (!arena)
        return false;
    struct batch batch = {.cache = cache,
                          .arena = arena,
                          .section = &arena->sections[round > 0 ? ZS_HOT : ZS_COLD],
                          .round = round,
                          .detours = {detours, 0}};

    volatile uint64_t *bucket = zs_agent_bucket(&cache->agent, pc);
    uint64_t pad = needs_pad ? add_pad(&batch, pc, *bucket) : 0;
    if (needs_fragment)
        add_fragment(&batch);
    finish_batch(&batch);
    zs_arena_use_huge_pages(arena);
    if (pad && !cache->exhausted) {
        __atomic_store_n(bucket, pad, __ATOMIC_RELEASE);
        zs_code_cache_find(cache, pc)->has_pad = true;
    }
    return true;
}

const struct zs_target *zs_translate(struct zs_code_cache *cache, uint64_t pc, bool indirect,
                                     struct zs_injector *injector, const char **obstacle)
{
    *obstacle = "filled the code cache, or left no memory for it";
    /* It takes a second try if the first shows that pc is called. */
    while (!cache->exhausted) {
        const struct zs_target *target = zs_code_cache_find(cache, pc);
        bool needs_pad = indirect && !(target && target->has_pad);
        if (target && target->is_threshold) {
            *obstacle = NULL; /* a wild jump, to what is not an address */
            break;
        }
        if (target && target->entry && !needs_pad)
            return target;
        if (!translate(cache, pc, needs_pad, 0, injector, obstacle))
            break;
    }
    return NULL;
}

bool zs_translate_hot(struct zs_recompiler *recompiler)
{
    struct zs_code_cache *cache = recompiler->sampling.cache;
    if (!cache)
        return false;
    uint64_t pc = zs_heat_count(&recompiler->sampling);
    const struct zs_target *target = pc && !cache->exhausted ? zs_code_cache_find(cache, pc) : NULL;
    const char *obstacle = NULL;
    if (target && zs_heat_is_warm(cache, target, target->round + 1U))
        translate(cache, pc, target->has_pad, target->round + 1U, NULL, &obstacle);
    return true;
}

void zs_translate_sample(struct zs_code_cache *cache, const uint32_t *words, size_t count)
{
    while (zs_translate_hot(cache->recompiler))
        continue;
    zs_heat_sample(cache, words, count);
}
