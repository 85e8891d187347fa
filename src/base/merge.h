/* Sorts an array and merges its equal elements. */
#ifndef ZS_BASE_MERGE_H
#define ZS_BASE_MERGE_H

#include <stddef.h>

/* `absorb` adds an element into an equal one that is kept. Returns how many are left. */
size_t zs_merge(void *items, size_t count, size_t element_size,
                int (*compare)(const void *left, const void *right),
                void (*absorb)(void *kept, const void *other));

#define zs_vec_merge(vec, compare, absorb)                                                         \
    ((void)((vec)->count =                                                                         \
                zs_merge((vec)->items, (vec)->count, sizeof *(vec)->items, (compare), (absorb))))

#endif
