#include "trace/pairs.h"

#include <stdlib.h>

#include "base/large.h"
#include "base/util.h"

void zs_pair_table_add(struct zs_pair_table *table, const struct zs_pair *pair)
{
    if (pair->count == 0)
        return;
    struct zs_pair *slot = zs_pair_table_home(table, pair->previous, pair->last);
    while (slot->count && (slot->previous != pair->previous || slot->last != pair->last))
        if (++slot == table->slots + table->capacity)
            slot = table->slots;
    if (slot->count == 0) {
        *slot = *pair;
        table->count++;
        return;
    }
    slot->count += pair->count;
    slot->order = ZS_MIN(slot->order, pair->order);
}

bool zs_pair_table_reserve(struct zs_pair_table *table, size_t more)
{
    struct zs_pair_table grown = {.capacity = ZS_MAX(table->capacity, (size_t)16)};
    while (3 * (table->count + more) > 2 * grown.capacity)
        grown.capacity *= 2;
    if (grown.capacity == table->capacity)
        return true;
    grown.slots =
        zs_large(calloc(grown.capacity, sizeof *grown.slots), grown.capacity * sizeof *grown.slots);
    if (!grown.slots)
        return false;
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
