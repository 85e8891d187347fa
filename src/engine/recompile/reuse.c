#include "engine/recompile/reuse.h"

#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { MAX_IDLE = 24, MAX_ARENAS = 4, MAX_BLOCKS = 16, MAX_LOST_UNITS = 64 };
#define MAX_IDLE_BYTES (UINT64_C(128) << 20)

static struct zs_code_cache *remove_idle(struct zs_recompiler *recompiler, size_t index)
{
    struct zs_code_cache **at = &recompiler->idle_caches.items[index], *cache = *at;
    memmove(at, at + 1, (--recompiler->idle_caches.count - index) * sizeof *at);
    recompiler->idle_bytes -= cache->footprint;
    return cache;
}

/* A process could have written to its cache, so one that has given up privileges leaves none. */
static bool is_worth_keeping(const struct zs_code_cache *cache)
{
    struct rlimit files;
    if (cache->space->session->tasks.count == 1)
        return false; /* no other is left to start a process */
    size_t lost = 0;
    zs_vec_each (unit, &cache->units.all)
        lost += (*unit)->is_lost;
    for (size_t i = 0; i < cache->arena_count; i++)
        if (!zs_arena_is_roomy(&cache->arenas[i]))
            return false;
    if (cache->is_tied || cache->exhausted || cache->agent.is_limited || lost > MAX_LOST_UNITS ||
        cache->arena_count > MAX_ARENAS || cache->spare_blocks.count > MAX_BLOCKS)
        return false;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_cur / 8 < MAX_IDLE)
        return false;
    return geteuid() != 0 || zs_tracee_status(cache->space->code.pid, "Uid") == 0;
}

static void put_away(struct zs_code_cache *cache, struct zs_unit *unit)
{
    unit->origin.is_present = false;
    unit->is_lost |= !zs_fetcher_give_pages(&cache->fetcher, unit->range, &unit->pages);
    zs_vec_each (index, &unit->targets) {
        struct zs_target *target = &cache->targets.items[*index];
        if (!unit->is_lost && !target->is_movable && !target->is_threshold)
            zs_code_cache_drop(cache, target);
    }
}

/* Forgets all that is known by the program's addresses. */
static void empty(struct zs_code_cache *cache)
{
    struct zs_units *units = &cache->units;
    zs_vec_each (unit, &units->all)
        if ((*unit)->origin.is_present && (*unit)->arena)
            put_away(cache, *unit);
    units->latest = NULL;
    if (units->has_transient_code) {
        *units->transient = (struct zs_unit){.is_lost = true};
        units->transient = zs_units_add(units, (struct zs_unit){0});
        cache->exhausted |= !units->transient;
        units->has_transient_code = false;
    }
    zs_fetcher_free(&cache->fetcher);
    zs_sparse_free(&cache->first_nearby);
    zs_map_free(&cache->first_user_of_page);
    zs_map_free(&cache->crowded_zones);
    cache->users.count = 0;
    cache->rest = cache->slots_to_skip = 0;
    cache->space = NULL;
}

void zs_reuse_keep(struct zs_code_cache *cache)
{
    struct zs_recompiler *recompiler = cache->recompiler;
    cache->footprint = zs_shared_footprint(&cache->agent.shared);
    bool is_kept = cache->footprint <= MAX_IDLE_BYTES && is_worth_keeping(cache);
    if (is_kept)
        empty(cache);
    if (!is_kept || cache->exhausted || !zs_vec_push(&recompiler->idle_caches, cache)) {
        zs_code_cache_free(cache);
        return;
    }
    recompiler->idle_bytes += cache->footprint;
    while (recompiler->idle_caches.count > MAX_IDLE || recompiler->idle_bytes > MAX_IDLE_BYTES)
        zs_code_cache_free(remove_idle(recompiler, 0));
}

/* Where the unit's code may have been mapped, or NULL. */
static const struct zs_mapping *mapping_for(const struct zs_unit *unit,
                                            const struct zs_memory *memory)
{
    if (unit->is_lost || unit->origin.is_present)
        return NULL;
    zs_vec_each (mapping, &memory->mappings)
        if (mapping->executable && mapping->inode == unit->inode &&
            mapping->end - mapping->start == unit->range.end - unit->range.start)
            return mapping;
    return NULL;
}

/* Near code of its own, or else near the loader's, since libraries will be put there. */
static uint64_t place_for(const struct zs_code_cache *cache, const struct zs_arena *arena,
                          const struct zs_memory *memory)
{
    zs_vec_each (unit, &cache->units.all) {
        const struct zs_mapping *mapping = mapping_for(*unit, memory);
        if (mapping && (*unit)->arena == arena)
            return mapping->start;
    }
    return cache->agent.shared.gadget;
}

static int map_windows(struct zs_code_cache *cache, struct zs_injector *injector)
{
    struct zs_agent *agent = &cache->agent;
    ZS_TRY(zs_agent_map_again(agent, injector, NULL));
    zs_vec_each (block, &cache->spare_blocks)
        ZS_TRY(zs_shared_map_again(&agent->shared, injector, 0, false, block, NULL));
    for (struct zs_arena *arena = cache->arenas; arena < cache->arenas + cache->arena_count;
         arena++)
        ZS_TRY(zs_arena_reopen(arena, agent, injector, place_for(cache, arena, injector->memory),
                               NULL));
    return ZS_OK;
}

static void follow_arena(const struct zs_code_cache *cache, const uint64_t *former,
                         uint64_t *address)
{
    for (size_t i = 0; i < cache->arena_count; i++) {
        const struct zs_window *window = &cache->arenas[i].window;
        if (*address - former[i] < window->size) {
            *address += window->address - former[i];
            return;
        }
    }
}

static int move_in(struct zs_code_cache *cache, struct zs_space *space,
                   struct zs_injector *injector)
{
    uint64_t former[MAX_ARENAS] = {0};
    for (size_t i = 0; i < cache->arena_count; i++)
        former[i] = cache->arenas[i].window.address;
    int status = map_windows(cache, injector);
    ZS_TRY(zs_shared_reopen_end(&cache->agent.shared, injector, NULL));
    ZS_TRY(status);
    zs_vec_each (target, &cache->targets) {
        follow_arena(cache, former, &target->entry);
        follow_arena(cache, former, &target->stub);
        target->has_pad = false;
        target->is_absent = true;
    }
    zs_vec_each (site, &cache->sites)
        follow_arena(cache, former, &site->field);
    cache->may_have_arrivals = true;
    return zs_agent_start(&cache->agent, space, injector, NULL);
}

struct zs_code_cache *zs_reuse_take(struct zs_recompiler *recompiler, uint64_t program,
                                    struct zs_space *space, struct zs_injector *injector)
{
    size_t count = recompiler->idle_caches.count;
    while (count > 0 && recompiler->idle_caches.items[count - 1]->program != program)
        count--;
    if (count == 0 || zs_tracee_limit(injector->tid, RLIMIT_AS) != RLIM_INFINITY ||
        zs_shared_reopen_begin(&recompiler->idle_caches.items[count - 1]->agent.shared, injector,
                               NULL) != ZS_OK)
        return NULL;
    struct zs_code_cache *cache = remove_idle(recompiler, count - 1);
    if (move_in(cache, space, injector) == ZS_OK)
        return cache;
    zs_shared_unmap(&cache->agent.shared, injector);
    zs_code_cache_free(cache);
    return NULL;
}

static bool has_rival_target(const struct zs_code_cache *cache, const struct zs_unit *unit,
                             uint64_t change)
{
    zs_vec_each (index, &unit->targets)
        if (zs_code_cache_find(cache, cache->targets.items[*index].pc + change))
            return true;
    return false;
}

static void restore_pads(struct zs_code_cache *cache, const struct zs_unit *unit)
{
    const struct zs_window *window = &unit->arena->window;
    for (size_t i = unit->pads.count; i-- > 0;) {
        const struct zs_unit_pad *pad = &unit->pads.items[i];
        struct zs_target *target = &cache->targets.items[pad->target];
        if (target->has_pad)
            continue; /* a newer one */
        volatile uint64_t *bucket = zs_agent_bucket(&cache->agent, target->pc);
        *zs_field(window, pad->next_offset) = *bucket;
        __atomic_store_n(bucket, window->address + pad->offset, __ATOMIC_RELEASE);
        target->has_pad = true;
    }
}

static void restore(struct zs_code_cache *cache, struct zs_unit *unit, uint64_t start)
{
    struct zs_region region;
    uint64_t change = start - unit->range.start;
    if (zs_units_at(&cache->units, start))
        return;
    unit->is_lost =
        !zs_codemap_find(&cache->space->code, start, &region) || region.changeable ||
        region.range.end != unit->range.end + change || region.bias != unit->bias + change ||
        zs_writer_module_of(cache->space->session->writer, region.module) != unit->module ||
        !zs_arena_is_near(unit->arena, start) || has_rival_target(cache, unit, change) ||
        !zs_fetcher_take_pages(&cache->fetcher, start, &unit->pages) ||
        !zs_unit_relocate(unit, start);
    if (unit->is_lost)
        return;
    zs_units_lose(&cache->units, unit->range.start, unit->range.end);
    unit->origin.is_present = true;
    zs_vec_each (index, &unit->targets) {
        cache->targets.items[*index].pc += change;
        zs_code_cache_restore(cache, *index);
    }
    if (!cache->exhausted)
        restore_pads(cache, unit);
}

void zs_reuse_restore_units(struct zs_code_cache *cache)
{
    struct zs_codemap *code = &cache->space->code;
    cache->may_have_arrivals = false;
    zs_vec_each (unit, &cache->units.all) {
        if ((*unit)->is_lost || (*unit)->origin.is_present)
            continue;
        zs_codemap_refresh(code);
        const struct zs_mapping *mapping = mapping_for(*unit, code->memory);
        if (mapping)
            restore(cache, *unit, mapping->start);
    }
}

void zs_reuse_end(struct zs_recompiler *recompiler)
{
    zs_vec_each (cache, &recompiler->idle_caches)
        zs_code_cache_free(*cache);
    zs_vec_free(&recompiler->idle_caches);
}
