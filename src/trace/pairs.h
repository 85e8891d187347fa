/* Counts pairs of words. A large program has a million, and each chunk has thousands of them, so
 * the time goes into waiting for memory: each is kept in the table itself, and announced ahead. */
#ifndef ZS_TRACE_PAIRS_H
#define ZS_TRACE_PAIRS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct zs_pair {
    uint32_t previous; /* the id of the instruction just before, a marker, or ZS_WORD_NONE */
    /* The ids first to last ran; `first` starts a path except where a tally's `last` cut one.
     * For a marker, both hold its word. */
    uint32_t first, last;
    uint64_t count;
    uint64_t order; /* without `last`: of one thread's pairs, a lower one first occurred earlier */
};

/* A zeroed one is empty. */
struct zs_pair_table {
    struct zs_pair *slots; /* a count of 0 marks a gap */
    size_t count, capacity;
};

static inline struct zs_pair *zs_pair_table_home(const struct zs_pair_table *table,
                                                 uint32_t previous, uint32_t last)
{
    uint64_t hash = ((uint64_t)previous << 32 | last) * UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ hash >> 32 ^ table->capacity) * UINT64_C(0xbf58476d1ce4e5b9);
    return &table->slots[hash >> 32 & (table->capacity - 1)];
}

/* Makes room for so many more. False when out of memory. */
bool zs_pair_table_reserve(struct zs_pair_table *table, size_t more);
/* Adds to the pair with the same `previous` and `last`. There must be room. */
static inline void zs_pair_table_add(struct zs_pair_table *table, const struct zs_pair *pair)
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
    if (pair->order < slot->order)
        slot->order = pair->order;
}

/* Moves the pairs to the front of `slots`, after which it is no table any more. */
void zs_pair_table_flatten(struct zs_pair_table *table);
void zs_pair_table_free(struct zs_pair_table *table);

#endif
