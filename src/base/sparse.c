#include "base/sparse.h"

#include <string.h>

enum { STRETCH = 256 };

uint32_t zs_sparse_get(const struct zs_sparse *array, uint64_t index)
{
    const uint64_t *start = zs_map_find(&array->stretches, index / STRETCH);
    return start ? array->values.items[*start - 1 + index % STRETCH] : 0;
}

uint32_t *zs_sparse_at(struct zs_sparse *array, uint64_t index)
{
    if (!zs_vec_reserve(&array->values, STRETCH))
        return NULL;
    uint64_t *start = zs_map_insert(&array->stretches, index / STRETCH);
    if (!start)
        return NULL;
    if (*start == 0) {
        memset(array->values.items + array->values.count, 0, STRETCH * sizeof *array->values.items);
        *start = array->values.count + 1;
        array->values.count += STRETCH;
    }
    return &array->values.items[*start - 1 + index % STRETCH];
}

void zs_sparse_free(struct zs_sparse *array)
{
    zs_map_free(&array->stretches);
    zs_vec_free(&array->values);
}
