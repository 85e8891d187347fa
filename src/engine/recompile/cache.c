#include "engine/recompile/cache.h"

#include "base/util.h"

/* No code can run at an address with a top byte from 1 to ZS_MAX_ARENAS. */
enum { ZONE_SHIFT = 30, THRESHOLD_SHIFT = 56 };

void zs_code_cache_free(struct zs_code_cache *cache)
{
    for (size_t i = 0; i < cache->arena_count; i++)
        zs_arena_close(&cache->arenas[i]);
    zs_agent_close(&cache->agent);
    zs_fetcher_free(&cache->fetcher);
    zs_units_free(&cache->units);
    zs_vec_free(&cache->targets);
    zs_vec_free(&cache->sites);
    zs_sparse_free(&cache->target_of_id);
    zs_vec_free(&cache->spare_blocks);
    zs_map_free(&cache->crowded_zones);
    zs_sparse_free(&cache->first_nearby);
    zs_map_free(&cache->first_user_of_page);
    zs_map_free(&cache->votes);
    zs_vec_free(&cache->users);
    free(cache);
}

static struct zs_arena *add_arena(struct zs_code_cache *cache, uint64_t pc,
                                  struct zs_injector *injector)
{
    if (cache->arena_count == ZS_MAX_ARENAS)
        return NULL;
    struct zs_arena *arena = &cache->arenas[cache->arena_count];
    if (zs_arena_open(arena, &cache->agent, &cache->space->memory, injector, pc, NULL) != ZS_OK)
        return NULL;
    cache->arena_count++;
    return zs_arena_has_room(arena) ? arena : NULL;
}

struct zs_arena *zs_code_cache_arena_for(struct zs_code_cache *cache, uint64_t pc,
                                         struct zs_injector *injector)
{
    struct zs_arena *distant = NULL;
    for (size_t i = 0; i < cache->arena_count; i++) {
        struct zs_arena *arena = &cache->arenas[i];
        if (!zs_arena_has_room(arena))
            continue;
        if (zs_arena_is_near(arena, pc))
            return arena;
        distant = arena;
    }
    /* Any arena will do, only more slowly, so half of them are kept for when others fill up. */
    if (distant && (zs_map_find(&cache->crowded_zones, pc >> ZONE_SHIFT) ||
                    cache->arena_count >= ZS_MAX_ARENAS / 2))
        return distant;
    if (!injector)
        return NULL;
    struct zs_arena *added = add_arena(cache, pc, injector);
    if (!added || !zs_arena_is_near(added, pc))
        zs_map_insert(&cache->crowded_zones, pc >> ZONE_SHIFT);
    return added ? added : distant;
}

struct zs_arena *zs_code_cache_arena_at(struct zs_code_cache *cache, uint64_t address)
{
    for (size_t i = 0; i < cache->arena_count; i++)
        if (address - cache->arenas[i].window.address < cache->arenas[i].window.size)
            return &cache->arenas[i];
    return NULL;
}

/* A threshold is listed with its callee. */
static uint64_t neighbourhood(uint64_t pc)
{
    enum { NEARBY_BYTES = 16 };
    return pc % (UINT64_C(1) << THRESHOLD_SHIFT) / NEARBY_BYTES;
}

/* These indices are plus one. */
static uint32_t find_from(const struct zs_code_cache *cache, uint32_t index, uint64_t pc)
{
    while (index && cache->targets.items[index - 1].pc != pc)
        index = cache->targets.items[index - 1].next_nearby;
    return index;
}

struct zs_target *zs_code_cache_find(const struct zs_code_cache *cache, uint64_t pc)
{
    uint32_t index = find_from(cache, zs_sparse_get(&cache->first_nearby, neighbourhood(pc)), pc);
    return index ? &cache->targets.items[index - 1] : NULL;
}

bool zs_code_cache_is_translated(const struct zs_code_cache *cache, uint64_t pc)
{
    const struct zs_target *target = zs_code_cache_find(cache, pc);
    return target && target->entry;
}

uint32_t zs_code_cache_target(struct zs_code_cache *cache, uint64_t pc)
{
    uint32_t *first = zs_sparse_at(&cache->first_nearby, neighbourhood(pc));
    uint32_t index = first ? find_from(cache, *first, pc) : 0;
    if (index)
        return index - 1;
    if (!first || !zs_vec_reserve(&cache->targets, 1)) {
        cache->exhausted = true;
        return ZS_NONE;
    }
    cache->targets.items[cache->targets.count++] =
        (struct zs_target){.pc = pc, .next_nearby = *first, .first_site = ZS_NONE};
    *first = (uint32_t)cache->targets.count;
    return *first - 1;
}

struct zs_unit *zs_code_cache_unit_for(struct zs_code_cache *cache, struct zs_arena *arena,
                                       uint64_t pc)
{
    struct zs_unit *unit = zs_units_at(&cache->units, pc);
    struct zs_region region;
    if (!unit && !cache->is_tied && zs_codemap_find(&cache->space->code, pc, &region) &&
        !region.changeable) {
        const struct zs_mapping *mapping = zs_memory_mapping_at(&cache->space->memory, pc);
        unit = zs_units_add(&cache->units,
                            (struct zs_unit){.range = region.range,
                                             .arena = arena,
                                             .arena_address = arena->window.address,
                                             .inode = mapping ? mapping->inode : 0,
                                             .bias = region.bias,
                                             .module = zs_writer_module_of(
                                                 cache->space->session->writer, region.module)});
    }
    return unit && unit->arena == arena ? unit : zs_units_transient(&cache->units);
}

void zs_code_cache_claim(struct zs_code_cache *cache, uint32_t index)
{
    struct zs_target *target = &cache->targets.items[index];
    uint64_t arena = target->is_threshold ? target->pc >> THRESHOLD_SHIFT : 0;
    struct zs_unit *unit = zs_units_at(&cache->units, target->pc ^ arena << THRESHOLD_SHIFT);
    if (!unit || unit == target->unit || (arena && unit->arena != &cache->arenas[arena - 1]))
        return;
    unit->is_lost |= !zs_vec_push(&unit->targets, index);
    target->unit = unit;
    /* What it has so far cannot move. Calls that have a threshold keep that one. */
    target->is_movable = false;
    target->stub = 0;
    if (target->is_threshold && target->entry) {
        target->entry = 0;
        target->first_site = ZS_NONE;
    }
}

static void set_pointer(struct zs_code pointer, uint64_t to)
{
    __atomic_store_n((uint64_t *)pointer.at, to, __ATOMIC_RELEASE);
}

static void aim(struct zs_code_cache *cache, struct zs_arena *arena, struct zs_link_site *site,
                const struct zs_target *target)
{
    uint64_t to = target->entry ? target->entry : target->stub;
    to += site->is_noted ? target->noting_size : 0;
    struct zs_code field = zs_arena_code_at(arena, site->field), pointer;
    if (site->is_pointer) {
        set_pointer(field, to);
    } else if (zs_reaches(site->field, to)) {
        zs_aim(field, to);
    } else {
        uint64_t bridge = zs_arena_add_bridge(arena, target->pc, &pointer);
        cache->exhausted |= !bridge;
        if (!bridge)
            return;
        if (target->unit && target->unit->arena == arena)
            zs_unit_note(target->unit, ZS_RELOCATE_ADDRESS, bridge + ZS_STUB_CALL + ZS_CALL_PC);
        set_pointer(pointer, to);
        zs_aim(field, bridge);
        site->field = pointer.address;
        site->is_pointer = true;
    }
}

static struct zs_link_site *add_site(struct zs_code_cache *cache, struct zs_target *target,
                                     uint64_t field, uint32_t owner)
{
    struct zs_link_site site = {.field = field, .next = target->first_site, .owner = owner};
    if (owner != ZS_NONE)
        site.owner_version = cache->targets.items[owner].version;
    if (!zs_vec_push(&cache->sites, site)) {
        cache->exhausted = true;
        return NULL;
    }
    target->first_site = (uint32_t)(cache->sites.count - 1);
    return &cache->sites.items[target->first_site];
}

static void ensure_stub(struct zs_code_cache *cache, struct zs_arena *arena,
                        struct zs_target *target)
{
    if (target->stub - arena->window.address >= arena->window.size)
        target->stub = zs_unit_add_stub(target->unit, arena, ZS_KIND_MISS, target->pc, 0);
    cache->exhausted |= !target->stub;
}

void zs_code_cache_link(struct zs_code_cache *cache, struct zs_arena *arena, struct zs_code field,
                        uint64_t pc, uint32_t owner)
{
    uint32_t index = zs_code_cache_target(cache, pc);
    if (index == ZS_NONE)
        return;
    zs_code_cache_claim(cache, index);
    struct zs_target *target = &cache->targets.items[index];
    struct zs_link_site *site = add_site(cache, target, field.address, owner);
    if (!target->entry)
        ensure_stub(cache, arena, target);
    if (site)
        aim(cache, arena, site, target);
}

uint64_t zs_code_cache_threshold_key(const struct zs_code_cache *cache,
                                     const struct zs_arena *arena, uint64_t callee)
{
    return callee ^ (uint64_t)(arena - cache->arenas + 1) << THRESHOLD_SHIFT;
}

void zs_code_cache_link_call(struct zs_code_cache *cache, struct zs_arena *arena,
                             struct zs_code field, uint64_t callee, bool is_noted)
{
    uint32_t index = zs_code_cache_target(cache, zs_code_cache_threshold_key(cache, arena, callee));
    if (index == ZS_NONE)
        return;
    struct zs_target *threshold = &cache->targets.items[index];
    threshold->is_threshold = true;
    zs_code_cache_claim(cache, index);
    struct zs_link_site *site = add_site(cache, threshold, field.address, ZS_NONE);
    if (!site)
        return;
    site->is_noted = is_noted;
    if (threshold->entry)
        aim(cache, arena, site, threshold);
}

static bool add_user(struct zs_code_cache *cache, uint32_t index, uint64_t page)
{
    uint64_t *first =
        zs_vec_reserve(&cache->users, 1) ? zs_map_insert(&cache->first_user_of_page, page) : NULL;
    if (!first)
        return false;
    cache->users.items[cache->users.count++] =
        (struct zs_page_user){index, cache->targets.items[index].version, (uint32_t)(*first - 1)};
    *first = cache->users.count;
    return true;
}

bool zs_code_cache_enlist(struct zs_code_cache *cache, uint32_t index, const struct zs_path *path)
{
    uint32_t *origin = zs_sparse_at(&cache->target_of_id, cache->targets.items[index].first_id);
    if (!origin)
        return false;
    *origin = index + 1;
    for (size_t i = 0; i < path->page_count; i++)
        if (!add_user(cache, index, path->pages[i]))
            return false;
    return true;
}

static void aim_sites(struct zs_code_cache *cache, struct zs_target *target)
{
    for (uint32_t *link = &target->first_site; *link != ZS_NONE;) {
        struct zs_link_site *site = &cache->sites.items[*link];
        if (site->owner != ZS_NONE &&
            cache->targets.items[site->owner].version != site->owner_version) {
            *link = site->next;
            continue;
        }
        aim(cache, zs_code_cache_arena_at(cache, site->field), site, target);
        link = &site->next;
    }
}

void zs_code_cache_publish(struct zs_code_cache *cache, uint32_t index)
{
    if (cache->targets.items[index].entry)
        aim_sites(cache, &cache->targets.items[index]);
}

void zs_code_cache_restore(struct zs_code_cache *cache, uint32_t index)
{
    struct zs_target *target = &cache->targets.items[index];
    uint32_t *first = zs_sparse_at(&cache->first_nearby, neighbourhood(target->pc));
    bool has_fragment = target->entry && !target->is_threshold;
    if (!first ||
        (has_fragment && !add_user(cache, index, target->unit->range.start / ZS_PAGE_SIZE))) {
        cache->exhausted = true;
        return;
    }
    target->next_nearby = *first;
    *first = index + 1;
    target->is_absent = false;
    if (target->is_threshold)
        return;
    if (!target->entry)
        ensure_stub(cache, target->unit->arena, target);
    aim_sites(cache, target);
}

void zs_code_cache_drop(struct zs_code_cache *cache, struct zs_target *target)
{
    if (!target->entry)
        return;
    struct zs_arena *arena = zs_code_cache_arena_at(cache, target->entry);
    ensure_stub(cache, arena, target);
    if (!target->stub)
        return;
    struct zs_code field = zs_patch_jump(zs_arena_code_at(arena, target->entry), target->stub);
    if (target->fallen_into)
        add_site(cache, target, field.address, ZS_NONE);
    target->entry = 0;
    target->version++;
}

void zs_code_cache_drop_entry(struct zs_code_cache *cache, uint64_t entry)
{
    const struct zs_arena *arena = zs_code_cache_arena_at(cache, entry);
    struct zs_mark mark;
    if (!arena || !zs_arena_state_at(arena, entry, &mark))
        return;
    struct zs_target *target = zs_code_cache_find(cache, mark.pc);
    if (target && target->entry == entry)
        zs_code_cache_drop(cache, target);
}

static void drop_users(struct zs_code_cache *cache, uint64_t *first)
{
    for (uint32_t at = (uint32_t)(*first - 1); at != ZS_NONE; at = cache->users.items[at].next) {
        struct zs_target *target = &cache->targets.items[cache->users.items[at].target];
        if (target->version == cache->users.items[at].version)
            zs_code_cache_drop(cache, target);
    }
    *first = 0;
}

void zs_code_cache_drop_range(struct zs_code_cache *cache, uint64_t start, uint64_t end)
{
    zs_units_lose(&cache->units, start, end);
    /* Paths through unchangeable code go anywhere in its region. */
    zs_vec_each (region, &cache->space->code.regions) {
        if (!region->changeable && zs_range_overlaps(region->range, start, end)) {
            start = ZS_MIN(start, region->range.start);
            end = ZS_MAX(end, region->range.end);
        }
    }
    struct zs_range pages = {start / ZS_PAGE_SIZE, (end - 1) / ZS_PAGE_SIZE + 1};
    if (pages.end - pages.start > cache->first_user_of_page.count) {
        zs_map_each (page, &cache->first_user_of_page)
            if (zs_range_has(pages, page->key))
                drop_users(cache, zs_map_find(&cache->first_user_of_page, page->key));
        return;
    }
    for (uint64_t page = pages.start; page < pages.end; page++) {
        uint64_t *first = zs_map_find(&cache->first_user_of_page, page);
        if (first)
            drop_users(cache, first);
    }
}
