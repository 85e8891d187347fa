/* Ranges of addresses that were allocated, of which a newer one displaces what it overlaps. One
 * that has been freed stays until then, to name what a dangling pointer touches. */
#ifndef ZS_ANALYSIS_BLOCKS_H
#define ZS_ANALYSIS_BLOCKS_H

#include <stdbool.h>
#include <stdint.h>

#include "base/map.h"

struct zs_allocation {
    uint64_t start, end; /* what is left of it, or of a larger one that had its place */
    uint64_t base, size; /* as it was allocated */
    uint64_t since;      /* no earlier than this, by the trace's clock */
    uint32_t stack;      /* that allocated it */
    uint32_t function;   /* the one of those frames that it is named after */
    uint32_t site;       /* the id of that function's call, or ZS_NO_INSN */
    bool freed, is_stack;
};

/* An empty block still has an address of its own. */
static inline uint64_t zs_block_end(const struct zs_allocation *block)
{
    uint64_t end = block->base + (block->size ? block->size : 1);
    return end < block->end ? end : block->end;
}

/* A zeroed one is empty. */
struct zs_blocks {
    void *root;
    struct zs_map by_start; /* spares most allocations and releases a search of the tree */
};

/* The block stays where it is until one is added or a range is cleared. NULL if there is none. */
struct zs_allocation *zs_blocks_find(const struct zs_blocks *blocks, uint64_t start, uint64_t end);
/* The one that was allocated at `base`, unless its first byte has been displaced. */
struct zs_allocation *zs_blocks_at(const struct zs_blocks *blocks, uint64_t base);
/* These two are false when out of memory. */
bool zs_blocks_add(struct zs_blocks *blocks, const struct zs_allocation *block);
bool zs_blocks_clear(struct zs_blocks *blocks, uint64_t start, uint64_t end);
void zs_blocks_free(struct zs_blocks *blocks);

#endif
