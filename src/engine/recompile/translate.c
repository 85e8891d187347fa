#include "engine/recompile/translate.h"

#include "engine/recompile/body.h"
#include "engine/recompile/heat.h"

/* The most fragments that one miss translates. Those after the first are where calls and jumps are
 * about to lead. */
enum { BATCH = 12, LOOP_ALIGNMENT = 32 };

/* One miss's work. Existing code is led to it only once all of it is written. */
struct batch {
    struct zs_code_cache *cache;
    struct zs_arena *arena;
    size_t fragments;
    bool hot;  /* it replaces fragments that have run */
    bool open; /* the code runs on into whatever is written next, to go on at `open_pc` */
    uint64_t open_pc;
    struct zs_detours detours;
    uint64_t wanted[BATCH]; /* the targets of calls and jumps */
    size_t wanted_count;
    uint32_t written[2 * BATCH]; /* fragments and thresholds */
    size_t written_count;
};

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
    enum zs_landmark landmark = zs_codemap_landmark(&cache->space->code, path->insns[0].address);
    struct zs_writer_path stored = {.insns = path->insns,
                                    .count = path->count,
                                    .module = path->module,
                                    .plan = fragment->plan,
                                    .variant = landmark};
    if (!zs_vec_reserve(&recompiler->shapes, path->count))
        return false;
    uint32_t id = fragment->state.first_id = zs_writer_intern_path(session->writer, &stored);
    if (id == ZS_NO_ID)
        return false;
    if (id < recompiler->shapes.count) {
        zs_heat_renew(&recompiler->shapes.items[id], path->count);
        return true;
    }
    for (size_t i = 0; i < path->count; i++) {
        unsigned values =
            recompiler->captures_sp + (fragment->plan ? fragment->plan->values_through[i] : 0U);
        recompiler->shapes.items[recompiler->shapes.count++] =
            (struct zs_record_shape){.words = (uint16_t)(1 + 2 * values),
                                     .instructions = (uint8_t)(i + 1),
                                     .flow = path->insns[i].flow & 15U,
                                     .landmark = landmark & 3U,
                                     .takes_branch = zs_path_takes_branch(path, i),
                                     .is_last = i + 1 == path->count};
    }
    return true;
}

static struct zs_fragment start(const struct batch *batch, uint64_t pc)
{
    return (struct zs_fragment){.cache = batch->cache,
                                .arena = batch->arena,
                                .code = &batch->arena->code,
                                .path = &batch->cache->recompiler->path,
                                .target = ZS_NONE,
                                .state = {.pc = pc, .phase = ZS_PHASE_CLOSED}};
}

/* Ends open code with a jump, and uses the place after it for the detours. */
static void close_code(struct batch *batch)
{
    struct zs_fragment fragment = start(batch, batch->open_pc);
    if (batch->open)
        zs_fragment_link(&fragment, ZS_ALWAYS, batch->open_pc);
    batch->open = false;
    for (size_t i = 0; i < batch->detours.count; i++)
        zs_body_emit_detour(&fragment, &batch->detours.items[i]);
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
    threshold = &batch->cache->targets.items[index];
    bool first = !threshold->entry;
    threshold->entry = fragment.code->address;
    /* Only calls in this batch wait for a first one, and they must be whole before it is reached.
     */
    if (first)
        zs_code_cache_publish(batch->cache, index);
    else
        batch->written[batch->written_count++] = index;
    zs_transfer_emit_threshold(&fragment, callee);
    batch->open = true;
    batch->open_pc = callee;
}

static void link_call(struct batch *batch, struct zs_code field, uint64_t callee)
{
    struct zs_code_cache *cache = batch->cache;
    uint32_t index = zs_code_cache_target(cache, callee);
    if (index != ZS_NONE && !cache->targets.items[index].is_callee) {
        /* It must be translated anew, to check the limit first. */
        cache->targets.items[index].is_callee = true;
        zs_code_cache_drop(cache, &cache->targets.items[index]);
    }
    zs_code_cache_link_call(cache, batch->arena, field, callee);
}

/* Translates the path that has been fetched. */
static void add_fragment(struct batch *batch)
{
    struct zs_code_cache *cache = batch->cache;
    const struct zs_path *path = &cache->recompiler->path;
    const struct zs_insn *last = &path->insns[path->count - 1];
    uint64_t pc = path->insns[0].address;
    struct zs_fragment fragment = start(batch, pc);
    struct zs_code *code = fragment.code;
    fragment.target = zs_code_cache_target(cache, pc);
    bool defined = fragment.target != ZS_NONE && define_path(&fragment);
    uint64_t *origin =
        defined ? zs_map_insert(&cache->target_of_id, fragment.state.first_id) : NULL;
    if (!origin) {
        cache->exhausted = true;
        return;
    }
    *origin = fragment.target + 1;
    zs_code_cache_drop(cache, &cache->targets.items[fragment.target]);
    bool is_callee = cache->targets.items[fragment.target].is_callee;
    struct zs_target *threshold = is_callee ? threshold_of(batch, pc) : NULL;
    if (threshold)
        add_threshold(batch, threshold, pc);
    zs_fragment_mark(&fragment);
    if (!batch->open && last->target == pc)
        zs_emit_nops(code, -code->address % LOOP_ALIGNMENT);
    zs_emit_patch_room(code);
    struct zs_target *target = &cache->targets.items[fragment.target];
    target->entry = code->address;
    target->first_id = fragment.state.first_id;
    target->fallen_into = batch->open;
    target->is_final = batch->hot || path->changeable;
    batch->written[batch->written_count++] = fragment.target;
    batch->fragments++;

    if (path->changeable)
        zs_guard_bytes(&fragment);
    zs_emit_patchable_add(code, ZS_R11, sizeof(uint32_t));
    fragment.state.phase = ZS_PHASE_OPEN;
    zs_fragment_mark(&fragment);
    struct zs_code call = zs_body_emit(&fragment, is_callee, &batch->detours);
    batch->open = zs_flow_is_call(last->flow);
    batch->open_pc = zs_insn_end(last);
    if (call.at)
        link_call(batch, call, last->target);
    if (last->flow == ZS_FLOW_CALL || last->flow == ZS_FLOW_JUMP)
        batch->wanted[batch->wanted_count++] = last->target;
}

static bool fetch_ahead(struct batch *batch, uint64_t pc)
{
    struct zs_code_cache *cache = batch->cache;
    struct zs_path *path = &cache->recompiler->path;
    struct zs_heat_walk walk = zs_heat_walk(cache);
    bool wanted = batch->hot ? zs_heat_is_warm(cache, zs_code_cache_find(cache, pc))
                             : !zs_code_cache_is_translated(cache, pc);
    /* Where code can change, what has not been reached may not have been written. */
    return wanted && batch->fragments < BATCH && !path->changeable && !cache->exhausted &&
           zs_arena_is_near(batch->arena, pc) && zs_arena_has_room(batch->arena) &&
           zs_fetch_path(&cache->fetcher, pc, batch->hot ? &walk.guide : NULL, path) &&
           !path->changeable;
}

static void finish_batch(struct batch *batch)
{
    for (size_t next = 0; batch->open || next < batch->wanted_count;) {
        if (!batch->open)
            close_code(batch);
        uint64_t pc = batch->open ? batch->open_pc : batch->wanted[next++];
        if (fetch_ahead(batch, pc)) {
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

static bool translate(struct zs_code_cache *cache, uint64_t pc, bool needs_pad, bool hot,
                      struct zs_injector *injector, const char **obstacle)
{
    struct zs_heat_walk walk = zs_heat_walk(cache);
    bool needs_fragment = hot || !zs_code_cache_is_translated(cache, pc);
    if (needs_fragment &&
        !zs_fetch_path(&cache->fetcher, pc, hot ? &walk.guide : NULL, &cache->recompiler->path)) {
        *obstacle = cache->recompiler->path.obstacle;
        return false;
    }
    struct zs_detour detours[BATCH * ZS_PATH_MAX_INSNS];
    struct batch batch = {.cache = cache,
                          .arena = zs_code_cache_arena_for(cache, pc, injector),
                          .hot = hot,
                          .detours = {detours, 0}};
    if (!batch.arena)
        return false;

    volatile uint64_t *bucket = zs_field(&cache->agent.table, pc % ZS_TABLE_COUNT * sizeof pc);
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
    zs_arena_use_huge_pages(batch.arena);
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
    /* It takes a second round if the first shows that pc is called. */
    while (!cache->exhausted) {
        const struct zs_target *target = zs_code_cache_find(cache, pc);
        bool needs_pad = indirect && !(target && target->has_pad);
        if (target && target->is_threshold) {
            *obstacle = NULL; /* a wild jump, to what is not an address */
            break;
        }
        if (target && target->entry && !needs_pad)
            return target;
        if (!translate(cache, pc, needs_pad, false, injector, obstacle))
            break;
    }
    return NULL;
}

void zs_translate_hot(struct zs_code_cache *cache, const uint32_t *words, size_t count)
{
    uint64_t found[ZS_HEAT_MAX_FOUND];
    const char *obstacle = NULL;
    size_t found_count = zs_heat_sample(cache, words, count, found);
    for (size_t i = 0; i < found_count && !cache->exhausted; i++) {
        const struct zs_target *target = zs_code_cache_find(cache, found[i]);
        if (zs_heat_is_warm(cache, target))
            translate(cache, found[i], target->has_pad, true, NULL, &obstacle);
    }
}
