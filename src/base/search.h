/* Binary search. */
#ifndef ZS_BASE_SEARCH_H
#define ZS_BASE_SEARCH_H

#include <stdbool.h>
#include <stddef.h>

/* How many of the items come before `key`. All for which `is_before` holds must be at the front. */
static inline size_t zs_count_before(const void *items, size_t count, size_t item_size,
                                     bool (*is_before)(const void *item, const void *key),
                                     const void *key)
{
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (is_before((const char *)items + middle * item_size, key))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

#define zs_vec_count_before(vec, is_before, key)                                                   \
    zs_count_before((vec)->items, (vec)->count, sizeof *(vec)->items, (is_before), (key))

#endif
