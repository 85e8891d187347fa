/* An array of 32-bit numbers with 64-bit indices, which holds only the stretches that are in use.
 * Unlike a hash table it keeps neighbours together. A zeroed one is all zeros. */
#ifndef ZS_BASE_SPARSE_H
#define ZS_BASE_SPARSE_H

#include "base/map.h"
#include "base/vec.h"

struct zs_sparse {
    struct zs_map stretches; /* where each starts in `values`, plus one */
    ZS_VEC(uint32_t) values;
};

uint32_t zs_sparse_get(const struct zs_sparse *array, uint64_t index);
/* Good until the next call. NULL when out of memory. */
uint32_t *zs_sparse_at(struct zs_sparse *array, uint64_t index);
void zs_sparse_free(struct zs_sparse *array);

#endif
