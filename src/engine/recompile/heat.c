#include "engine/recompile/heat.h"

#include "base/util.h"

/* A fragment is hot after some thousands of runs, by when translating it again pays. */
enum { STRIDE = 127, HOT_SAMPLES = 48, WARM_SAMPLES = 12, RARELY = 8, MAX_REST = 16 };

static const struct zs_target *target_of(const struct zs_code_cache *cache, uint32_t first_id)
{
    const uint64_t *index = zs_map_find(&cache->target_of_id, first_id);
    const struct zs_target *target = index ? &cache->targets.items[*index - 1] : NULL;
    return target && target->entry && target->first_id == first_id ? target : NULL;
}

size_t zs_heat_sample(struct zs_code_cache *cache, const uint32_t *words, size_t count,
                      uint64_t found[ZS_HEAT_MAX_FOUND])
{
    struct zs_recompiler *recompiler = cache->recompiler;
    struct zs_record_shape *shapes = recompiler->shapes.items;
    size_t found_count = 0;
    if (cache->slots_to_skip > 0) {
        cache->slots_to_skip--;
        return 0;
    }
    /* Records with values can only be found one after the other. */
    size_t end = recompiler->has_values ? count / 16 : count;
    for (size_t at = 0; at < end && found_count < ZS_HEAT_MAX_FOUND;) {
        uint32_t id = ((const volatile uint32_t *)words)[at];
        if (id >= recompiler->shapes.count) {
            at += zs_word_is_event(id) ? zs_word_event_size(id) : 1;
            continue;
        }
        at += recompiler->has_values ? shapes[id].words : STRIDE;
        uint32_t first_id = id - (shapes[id].instructions - 1U);
        if (shapes[first_id].entries == UINT16_MAX)
            continue;
        shapes[id].exits++;
        /* Every process that runs the path adds to its counts, and each must get its turn. */
        const struct zs_target *target =
            ++shapes[first_id].entries % HOT_SAMPLES == 0 ? target_of(cache, first_id) : NULL;
        if (target && !target->is_final)
            found[found_count++] = target->pc;
    }
    /* Once nothing new turns up, look less and less often. */
    cache->rest = found_count ? 0 : ZS_MIN(cache->rest + 1, (unsigned)MAX_REST);
    cache->slots_to_skip = cache->rest / 2;
    return found_count;
}

void zs_heat_renew(struct zs_record_shape *shapes, size_t count)
{
    if (shapes->entries <= UINT16_MAX / 2)
        return;
    shapes->entries /= 2;
    for (size_t i = 0; i < count; i++)
        shapes[i].exits /= 2;
}

static unsigned entries_of(const struct zs_code_cache *cache, const struct zs_target *target)
{
    return target && target->entry ? cache->recompiler->shapes.items[target->first_id].entries : 0;
}

bool zs_heat_is_warm(const struct zs_code_cache *cache, const struct zs_target *target)
{
    return entries_of(cache, target) >= WARM_SAMPLES && !target->is_final;
}

static struct zs_lean lean_of(struct zs_heat_walk *walk, uint32_t id, const struct zs_insn *insn)
{
    const struct zs_code_cache *cache = walk->cache;
    const struct zs_record_shape *shape = &cache->recompiler->shapes.items[id];
    if (shape->is_last) {
        /* Both ways out have the same id, so go by where they lead. */
        return (struct zs_lean){
            .taken = entries_of(cache, zs_code_cache_find(cache, insn->target)) >
                     entries_of(cache, zs_code_cache_find(cache, zs_insn_end(insn)))};
    }
    unsigned left = shape->exits, stayed = 0;
    for (const struct zs_record_shape *later = shape; !later->is_last;)
        stayed += (++later)->exits;
    if (left > stayed)
        walk->id = ZS_NONE;
    return (struct zs_lean){.taken = shape->takes_branch != (left > stayed),
                            .firmly = (ZS_MIN(left, stayed) + 1) * RARELY <= left + stayed};
}

static struct zs_lean pass(struct zs_guide *guide, const struct zs_insn *insn)
{
    struct zs_heat_walk *walk = (struct zs_heat_walk *)guide;
    const struct zs_target *target =
        walk->id == ZS_NONE ? zs_code_cache_find(walk->cache, insn->address) : NULL;
    uint32_t id = target && target->entry ? target->first_id : walk->id;
    if (id == ZS_NONE)
        return (struct zs_lean){0};
    walk->id = walk->cache->recompiler->shapes.items[id].is_last ? ZS_NONE : id + 1;
    return insn->flow == ZS_FLOW_CONDITIONAL ? lean_of(walk, id, insn) : (struct zs_lean){0};
}

struct zs_heat_walk zs_heat_walk(const struct zs_code_cache *cache)
{
    return (struct zs_heat_walk){{pass}, cache, ZS_NONE};
}
