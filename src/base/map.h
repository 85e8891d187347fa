/* A hash map from one 64-bit number to another. A zeroed one is empty. */
#ifndef ZS_BASE_MAP_H
#define ZS_BASE_MAP_H

#include <stddef.h>
#include <stdint.h>

struct zs_map_entry {
    uint64_t key, value;
};

struct zs_map {
    struct zs_map_entry *entries; /* `capacity` slots, then one for the key 0, which marks a gap */
    size_t count, capacity;
    int has_zero;
};

/* The value's address, good until the next insertion or removal, or NULL if the key is absent. */
uint64_t *zs_map_find(const struct zs_map *map, uint64_t key);
/* The same, adding the key with the value 0 if it is absent. NULL when out of memory. */
uint64_t *zs_map_insert(struct zs_map *map, uint64_t key);
void zs_map_remove(struct zs_map *map, uint64_t key);
void zs_map_free(struct zs_map *map);

/* The entry after `previous`, or the first if that is NULL, in no particular order. */
struct zs_map_entry *zs_map_next(const struct zs_map *map, const struct zs_map_entry *previous);

#define zs_map_each(entry, map)                                                                    \
    for (struct zs_map_entry * (entry) = zs_map_next((map), NULL); (entry);                        \
         (entry) = zs_map_next((map), (entry)))

#endif
