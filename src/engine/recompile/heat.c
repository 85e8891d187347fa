#include "engine/recompile/heat.h"

#include "base/util.h"

enum {
    SAMPLES_PER_STEP = 32,
    PREFETCH_SAMPLES = 8,
    MAX_REST = 16,
    BUSY_FINDS = 4,
    FIRST_DUE = 32, /* samples: two thousand runs, by when translating again pays */
    PRIOR_SAMPLES = 32,
    MIN_VOTES = 4,
    ENOUGH_VOTES = 64, /* after which only a share of the samples vote */
    VOTING_SHARE = 8,
};

/* The samples after which a fragment of each round is translated again. */
static const unsigned due[] = {FIRST_DUE, 384, 4096};

/* A majority vote on where a branch at the end of a path leads. */
union vote {
    uint64_t bits;
    struct {
        uint32_t target;
        uint16_t lead, total;
    };
};

static uint32_t first_of(const struct zs_code_cache *cache, uint32_t id)
{
    return id - (cache->recompiler->shapes.items[id].instructions - 1U);
}

static uint32_t target_of(const struct zs_code_cache *cache, uint32_t first_id)
{
    return zs_sparse_get(&cache->target_of_id, first_id) - 1; /* which makes 0 ZS_NONE */
}

static void cast_vote(struct zs_code_cache *cache, uint32_t id, uint32_t next_id)
{
    if (next_id >= cache->recompiler->shapes.count)
        return;
    uint32_t target = target_of(cache, first_of(cache, next_id));
    uint64_t *bits = target != ZS_NONE ? zs_map_insert(&cache->votes, id) : NULL;
    if (!bits)
        return;
    union vote vote = {*bits};
    if (vote.total == UINT16_MAX)
        return;
    if (vote.lead == 0)
        vote.target = target;
    vote.lead = (uint16_t)(vote.target == target ? vote.lead + 1 : vote.lead - 1);
    vote.total++;
    *bits = vote.bits;
}

/* Returns the address of the fragment if that makes it due, or else 0. */
static uint64_t count_sample(struct zs_code_cache *cache, uint32_t id, uint32_t next_id)
{
    struct zs_record_shape *shapes = cache->recompiler->shapes.items;
    uint32_t first_id = first_of(cache, id);
    if (shapes[first_id].entries > 2 * due[ZS_COUNT(due) - 1])
        return 0;
    shapes[id].exits++;
    bool votes = shapes[id].exits <= ENOUGH_VOTES || shapes[id].exits % VOTING_SHARE == 0;
    if (votes && shapes[id].is_last && zs_flow_has_choice(shapes[id].flow))
        cast_vote(cache, id, next_id);
    /* Every process that runs the path adds to its counts, and each must get its turn. */
    if (++shapes[first_id].entries % FIRST_DUE != 0)
        return 0;
    uint32_t index = target_of(cache, first_id);
    const struct zs_target *target = index == ZS_NONE ? NULL : &cache->targets.items[index];
    if (!target || target->is_absent || !target->entry || target->first_id != first_id ||
        target->round == ZS_COUNT(due))
        return 0;
    return shapes[first_id].entries >= due[target->round] ? target->pc : 0;
}

static size_t take_samples(const struct zs_recompiler *recompiler, const volatile uint32_t *words,
                           size_t count, struct zs_sample_pair *pairs)
{
    size_t taken = 0;
    for (size_t at = 0; at < count && taken < ZS_MAX_SAMPLES;) {
        __builtin_prefetch((const uint32_t *)words + at +
                           (size_t)PREFETCH_SAMPLES * 2 * ZS_SAMPLE_STRIDE);
        uint32_t id = words[at];
        if (id >= recompiler->shapes.count) {
            at += zs_word_is_event(id) ? zs_word_event_size(id) : 1;
            continue;
        }
        /* Records with values can only be found one after the other. */
        size_t next = at + (recompiler->has_values ? recompiler->shapes.items[id].words : 1);
        pairs[taken++] = (struct zs_sample_pair){id, next < count ? words[next] : ZS_NONE};
        at = recompiler->has_values ? next : at + ZS_SAMPLE_STRIDE;
    }
    return taken;
}

void zs_heat_sample(struct zs_code_cache *cache, const uint32_t *words, size_t count)
{
    struct zs_sampling *sampling = &cache->recompiler->sampling;
    if (cache->slots_to_skip > 0) {
        cache->slots_to_skip--;
        return;
    }
    sampling->cache = cache;
    sampling->counted = sampling->found = 0;
    sampling->count = take_samples(cache->recompiler, words, count, sampling->pairs);
}

/* Once little that is new turns up, look less and less often. */
static void end_sampling(struct zs_sampling *sampling)
{
    struct zs_code_cache *cache = sampling->cache;
    if (sampling->found >= BUSY_FINDS)
        cache->rest /= 2;
    else if (sampling->found == 0)
        cache->rest = ZS_MIN(cache->rest + 1, (unsigned)MAX_REST);
    cache->slots_to_skip = cache->rest / 2;
    sampling->cache = NULL;
}

uint64_t zs_heat_count(struct zs_sampling *sampling)
{
    const struct zs_record_shape *shapes = sampling->cache->recompiler->shapes.items;
    for (size_t i = 0; i < SAMPLES_PER_STEP; i++) {
        if (sampling->counted == sampling->count) {
            end_sampling(sampling);
            return 0;
        }
        size_t ahead = ZS_MIN(sampling->counted + PREFETCH_SAMPLES, sampling->count - 1);
        __builtin_prefetch(&shapes[sampling->pairs[ahead].id]);
        struct zs_sample_pair pair = sampling->pairs[sampling->counted++];
        uint64_t pc = count_sample(sampling->cache, pair.id, pair.next_id);
        sampling->found += pc != 0;
        if (pc)
            return pc;
    }
    return 0;
}

bool zs_heat_is_warm(const struct zs_code_cache *cache, const struct zs_target *target,
                     unsigned round)
{
    enum { SHARE = 3 };
    if (!target || !target->entry || target->round >= ZS_MIN(round, ZS_COUNT(due)))
        return false;
    return cache->recompiler->shapes.items[target->first_id].entries >= due[target->round] / SHARE;
}

static void seed_vote(struct zs_code_cache *cache, uint32_t id, uint64_t pc, unsigned odds)
{
    uint32_t target = zs_code_cache_target(cache, pc);
    uint64_t *bits = target != ZS_NONE ? zs_map_insert(&cache->votes, id) : NULL;
    unsigned lead = 2 * ZS_MAX(odds, ZS_CERTAIN / 2U) - ZS_CERTAIN;
    union vote vote = {.target = target,
                       .lead = (uint16_t)(PRIOR_SAMPLES * lead / ZS_CERTAIN),
                       .total = PRIOR_SAMPLES};
    if (bits)
        *bits = vote.bits;
}

void zs_heat_start(struct zs_code_cache *cache, const struct zs_path *path, uint32_t first_id,
                   bool guided)
{
    struct zs_record_shape *shapes = &cache->recompiler->shapes.items[first_id];
    /* If the runs of earlier processes counted, all code of a long build would grow hot. */
    if (!guided && shapes->entries < due[1] && target_of(cache, first_id) != ZS_NONE)
        return;
    shapes->entries = 0;
    if (!guided) {
        for (size_t i = 0; i < path->count; i++)
            shapes[i].exits = 0;
        return;
    }
    unsigned staying = PRIOR_SAMPLES * ZS_CERTAIN;
    for (size_t i = 0; i < path->count; i++) {
        bool is_last = i + 1 == path->count;
        unsigned odds = path->steps[i].odds, before = staying;
        staying = is_last ? 0 : staying * odds / ZS_CERTAIN;
        shapes[i].exits = (uint16_t)(before / ZS_CERTAIN - staying / ZS_CERTAIN);
        uint64_t next = is_last ? path->usual : path->insns[i + 1].address;
        bool votes = is_last || shapes[i].flow != ZS_FLOW_CONDITIONAL;
        if (next && votes && zs_flow_has_choice(shapes[i].flow))
            seed_vote(cache, first_id + (uint32_t)i, next, odds);
    }
}

static struct zs_lean outcome_of_vote(const struct zs_code_cache *cache, uint32_t id)
{
    const uint64_t *bits = zs_map_find(&cache->votes, id);
    union vote vote = {bits ? *bits : 0};
    if (vote.total < MIN_VOTES || cache->targets.items[vote.target].is_absent)
        return (struct zs_lean){0};
    /* What leads by that much has at least that share, and in a choice of two about this one. */
    unsigned odds = ZS_CERTAIN * (vote.total + vote.lead + 0U) / (2U * vote.total + 1);
    return (struct zs_lean){cache->targets.items[vote.target].pc, odds};
}

static struct zs_lean lean_inside(struct zs_heat_walk *walk, uint32_t id,
                                  const struct zs_insn *insn)
{
    const struct zs_record_shape *shape = &walk->cache->recompiler->shapes.items[id];
    unsigned left = shape->exits, stayed = 0;
    for (const struct zs_record_shape *later = shape; !later->is_last;)
        stayed += (++later)->exits;
    /* A way that has not been seen counts as a quarter of a sample. */
    unsigned odds = ZS_CERTAIN * (4 * stayed + 1) / (4 * (stayed + left) + 2);
    if (insn->flow != ZS_FLOW_CONDITIONAL)
        return (struct zs_lean){walk->pc = outcome_of_vote(walk->cache, id).to, odds};
    walk->pc = shape->takes_branch ? insn->target : zs_insn_end(insn);
    if (left <= stayed)
        return (struct zs_lean){walk->pc, odds};
    return (struct zs_lean){shape->takes_branch ? zs_insn_end(insn) : insn->target,
                            ZS_CERTAIN - 1 - odds};
}

static struct zs_lean pass(struct zs_guide *guide, const struct zs_insn *insn)
{
    struct zs_heat_walk *walk = (struct zs_heat_walk *)guide;
    if (walk->id == ZS_NONE || (walk->pc && walk->pc != insn->address)) {
        const struct zs_target *target = zs_code_cache_find(walk->cache, insn->address);
        walk->id = target && target->entry ? target->first_id : ZS_NONE;
    }
    uint32_t id = walk->id;
    if (id == ZS_NONE)
        return (struct zs_lean){0};
    bool is_last = walk->cache->recompiler->shapes.items[id].is_last;
    walk->id = is_last ? ZS_NONE : id + 1;
    walk->pc = 0;
    if (!zs_flow_has_choice(insn->flow))
        return (struct zs_lean){0};
    struct zs_lean lean = is_last ? outcome_of_vote(walk->cache, id) : lean_inside(walk, id, insn);
    /* Samples may be of older code, or of an event's values. */
    bool is_possible = insn->flow != ZS_FLOW_CONDITIONAL || lean.to == insn->target ||
                       lean.to == zs_insn_end(insn);
    return is_possible ? lean : (struct zs_lean){0};
}

struct zs_heat_walk zs_heat_walk(const struct zs_code_cache *cache)
{
    return (struct zs_heat_walk){.guide = {pass}, .cache = cache, .id = ZS_NONE};
}
