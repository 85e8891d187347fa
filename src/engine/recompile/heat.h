/* Samples of the records show which fragments are hot and where their branches lead, and those are
 * translated again along that way. That makes for fewer records, and puts the hot code together.
 * What stays hot gets further rounds, with more samples to go by. */
#ifndef ZS_ENGINE_RECOMPILE_HEAT_H
#define ZS_ENGINE_RECOMPILE_HEAT_H

#include "engine/recompile/cache.h"

/* Takes samples of a slot, unless the cache has lately had little that is new. Any earlier ones
 * must have been counted. */
void zs_heat_sample(struct zs_code_cache *cache, const uint32_t *words, size_t count);
/* Counts some of the samples. Returns the address of a fragment that is due for its next round, or
 * 0. */
uint64_t zs_heat_count(struct zs_sampling *sampling);

/* Whether the target's fragment is from before `round`, and well on the way to its next. */
bool zs_heat_is_warm(const struct zs_code_cache *cache, const struct zs_target *target,
                     unsigned round);

/* Readies the counts of a path that has just got its ids. Those of a guided one start with what the
 * guide said. */
void zs_heat_start(struct zs_code_cache *cache, const struct zs_path *path, uint32_t first_id,
                   bool guided);

/* Follows a new path through the fragments that ran, to say how each branch on it leans. */
struct zs_heat_walk {
    struct zs_guide guide;
    const struct zs_code_cache *cache;
    uint32_t id; /* of the next instruction, or ZS_NONE between fragments */
    uint64_t pc; /* its address, unless that is unknown */
};

struct zs_heat_walk zs_heat_walk(const struct zs_code_cache *cache);

#endif
