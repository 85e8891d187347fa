#include "base/vec.h"

#include <string.h>

#include "base/large.h"
#include "base/util.h"

bool zs_vec_grow(void *items, size_t *capacity, size_t needed, size_t element_size)
{
    size_t doubled = ZS_MAX(*capacity * 2, 8), grown = ZS_MAX(needed, doubled);
    void *array;
    memcpy(&array, items, sizeof array);
    array = zs_large(reallocarray(array, grown, element_size), grown * element_size);
    if (!array)
        return false;
    memcpy(items, &array, sizeof array);
    *capacity = grown;
    return true;
}
