#include "trace/pairs.h"

#include <stdlib.h>
#include <string.h>

#include "base/large.h"
#include "base/util.h"

bool zs_pair_table_reserve(struct zs_pair_table *table, size_t more)
{
    struct zs_pair_table grown = {.capacity = ZS_MAX(table->capacity, (size_t)16)};
    while (3 * (table->count + more) > 2 * grown.capacity)
        grown.capacity *= 2;
    if (grown.capacity == table->capacity)
        return true;
    /* So that no pair lies in two cache lines. */
    size_t size = grown.capacity * sizeof *grown.slots;
    grown.slots = zs_large(aligned_alloc(ZS_CACHE_LINE_SIZE, size), size);
    if (!grown.slots)
        return false;
    memset(grown.slots, 0, size);
    for (size_t i = 0; i < table->capacity; i++)
        zs_pair_table_add(&grown, &table->slots[i]);
    free(table->slots);
    *table = grown;
    return true;
}

void zs_pair_table_flatten(struct zs_pair_table *table)
{
    size_t kept = 0;
    for (size_t i = 0; i < table->capacity; i++)
        if (table->slots[i].count)
            table->slots[kept++] = table->slots[i];
}

void zs_pair_table_free(struct zs_pair_table *table)
{
    free(table->slots);
    *table = (struct zs_pair_table){0};
}
