/* A first translation assumes that no conditional branch is taken. Samples of the records show
 * which fragments are hot and where they really go, and those are translated again along that way.
 * That makes for fewer records, and puts the hot code together. */
#ifndef ZS_ENGINE_RECOMPILE_HEAT_H
#define ZS_ENGINE_RECOMPILE_HEAT_H

#include "engine/recompile/cache.h"

#define ZS_HEAT_MAX_FOUND 64

/* Samples a slot, and returns the addresses of the fragments that have just become hot. */
size_t zs_heat_sample(struct zs_code_cache *cache, const uint32_t *words, size_t count,
                      uint64_t found[ZS_HEAT_MAX_FOUND]);

/* Whether the target's fragment is a first translation that has been seen to run often. */
bool zs_heat_is_warm(const struct zs_code_cache *cache, const struct zs_target *target);

/* Follows a new path through the fragments that ran, to say how each branch on it leans. */
struct zs_heat_walk {
    struct zs_guide guide;
    const struct zs_code_cache *cache;
    uint32_t id; /* of the next instruction, or ZS_NONE between fragments */
};

struct zs_heat_walk zs_heat_walk(const struct zs_code_cache *cache);
/* Keeps the counts of a path that is translated once more from filling up. */
void zs_heat_renew(struct zs_record_shape *shapes, size_t count);

#endif
