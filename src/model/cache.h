/* A set-associative array of keys that forgets the least recently used: a cache, a TLB, a BTB. */
#ifndef ZS_MODEL_CACHE_H
#define ZS_MODEL_CACHE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct zs_cache {
    uint64_t *keys; /* each set in order of use; stored plus one, so that 0 is an empty way */
    uint32_t sets, ways;
};

/* False when out of memory. */
static inline bool zs_cache_init(struct zs_cache *cache, double sets, double ways)
{
    cache->sets = sets < 1 ? 1 : (uint32_t)(sets + 0.5);
    cache->ways = ways < 1 ? 1 : (uint32_t)(ways + 0.5);
    cache->keys = calloc((size_t)cache->sets * cache->ways, sizeof *cache->keys);
    return cache->keys;
}

static inline void zs_cache_free(struct zs_cache *cache)
{
    free(cache->keys);
}

/* Returns whether `key` was in that set, and makes it the most recently used there. */
static inline bool zs_cache_touch(struct zs_cache *cache, uint32_t set, uint64_t key)
{
    uint64_t *way = cache->keys + (size_t)set * cache->ways, carried = ++key;
    for (uint64_t *end = way + cache->ways; way < end; way++) {
        uint64_t held = *way;
        *way = carried;
        if (held == key)
            return true;
        carried = held;
    }
    return false;
}

/* As if `count` other keys had entered each set. */
static inline void zs_cache_evict(struct zs_cache *cache, uint32_t count)
{
    for (size_t set = 0; count > 0 && set < cache->sets; set++) {
        uint64_t *way = cache->keys + set * cache->ways;
        memmove(way + count, way, (cache->ways - count) * sizeof *way);
        memset(way, 0, count * sizeof *way);
    }
}

/* A number below `count` that depends on every bit of `key`. Neighbouring keys spread evenly. */
static inline uint32_t zs_spread(uint64_t key, uint32_t count)
{
    return (uint32_t)((key * UINT64_C(0x9e3779b97f4a7c15) >> 32) * count >> 32);
}

static inline bool zs_cache_touch_spread(struct zs_cache *cache, uint64_t key)
{
    return zs_cache_touch(cache, zs_spread(key, cache->sets), key);
}

#endif
