#include "base/map.h"

#include <stdbool.h>
#include <stdlib.h>

#include "base/large.h"

/* Mixing in the capacity keeps a copy from one map into a smaller one from clustering. */
static size_t home_of(const struct zs_map *map, uint64_t key)
{
    uint64_t hash = (key ^ key >> 32 ^ map->capacity) * 0x9e3779b97f4a7c15;
    hash = (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9;
    return hash >> 32 & (map->capacity - 1);
}

/* The slot that holds `key`, or the gap where it belongs. */
static struct zs_map_entry *slot_of(const struct zs_map *map, uint64_t key)
{
    if (key == 0)
        return &map->entries[map->capacity];
    size_t at = home_of(map, key);
    while (map->entries[at].key != key && map->entries[at].key != 0)
        at = (at + 1) & (map->capacity - 1);
    return &map->entries[at];
}

static bool is_used(const struct zs_map *map, const struct zs_map_entry *slot)
{
    return slot->key != 0 || (map->has_zero && slot == &map->entries[map->capacity]);
}

static bool grow(struct zs_map *map)
{
    struct zs_map grown = *map;
    grown.capacity = map->capacity ? map->capacity * 2 : 16;
    grown.entries = calloc(grown.capacity + 1, sizeof *grown.entries);
    if (!zs_large(grown.entries, grown.capacity * sizeof *grown.entries))
        return false;
    zs_map_each (entry, map)
        *slot_of(&grown, entry->key) = *entry;
    free(map->entries);
    *map = grown;
    return true;
}

uint64_t *zs_map_find(const struct zs_map *map, uint64_t key)
{
    if (!map->entries)
        return NULL;
    struct zs_map_entry *slot = slot_of(map, key);
    return is_used(map, slot) ? &slot->value : NULL;
}

uint64_t *zs_map_insert(struct zs_map *map, uint64_t key)
{
    if (map->count * 2 >= map->capacity && !grow(map))
        return NULL;
    struct zs_map_entry *slot = slot_of(map, key);
    if (!is_used(map, slot)) {
        *slot = (struct zs_map_entry){key, 0};
        map->has_zero |= key == 0;
        map->count++;
    }
    return &slot->value;
}

void zs_map_remove(struct zs_map *map, uint64_t key)
{
    if (!zs_map_find(map, key))
        return;
    map->count--;
    if (key == 0) {
        map->has_zero = 0;
        return;
    }
    /* Close the gap with any later entry whose probe passed through it. */
    size_t mask = map->capacity - 1, gap = (size_t)(slot_of(map, key) - map->entries);
    for (size_t at = (gap + 1) & mask; map->entries[at].key != 0; at = (at + 1) & mask) {
        if (((at - home_of(map, map->entries[at].key)) & mask) >= ((at - gap) & mask)) {
            map->entries[gap] = map->entries[at];
            gap = at;
        }
    }
    map->entries[gap].key = 0;
}

void zs_map_free(struct zs_map *map)
{
    free(map->entries);
    *map = (struct zs_map){0};
}

struct zs_map_entry *zs_map_next(const struct zs_map *map, const struct zs_map_entry *previous)
{
    if (!map->entries)
        return NULL;
    for (size_t at = previous ? (size_t)(previous - map->entries) + 1 : 0; at <= map->capacity;
         at++)
        if (is_used(map, &map->entries[at]))
            return &map->entries[at];
    return NULL;
}
