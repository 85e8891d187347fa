#include "analysis/blocks.h"

#include <search.h>
#include <stdlib.h>

/* No two blocks in a tree overlap, so one that does is a match. */
static int by_range(const void *left, const void *right)
{
    const struct zs_allocation *a = left, *b = right;
    return a->end <= b->start ? -1 : a->start >= b->end;
}

static struct zs_allocation *overlapping(const struct zs_blocks *blocks, uint64_t start,
                                         uint64_t end)
{
    struct zs_allocation key = {.start = start, .end = end};
    struct zs_allocation **found = start < end ? tfind(&key, &blocks->root, by_range) : NULL;
    return found ? *found : NULL;
}

struct zs_allocation *zs_blocks_find(const struct zs_blocks *blocks, uint64_t start, uint64_t end)
{
    struct zs_allocation *block = overlapping(blocks, start, end);
    return block && start < zs_block_end(block) ? block : NULL;
}

struct zs_allocation *zs_blocks_at(const struct zs_blocks *blocks, uint64_t base)
{
    const uint64_t *block = zs_map_find(&blocks->by_start, base);
    return block ? (struct zs_allocation *)(uintptr_t)*block : NULL;
}

static bool insert(struct zs_blocks *blocks, const struct zs_allocation *block)
{
    struct zs_allocation *copy = malloc(sizeof *copy);
    if (!copy)
        return false;
    *copy = *block;
    if (!tsearch(copy, &blocks->root, by_range)) {
        free(copy);
        return false;
    }
    if (block->start != block->base)
        return true;
    uint64_t *entry = zs_map_insert(&blocks->by_start, block->start);
    if (entry)
        *entry = (uintptr_t)copy;
    return entry;
}

static bool cut(struct zs_blocks *blocks, struct zs_allocation *block, uint64_t start, uint64_t end)
{
    if (block->start >= start)
        zs_map_remove(&blocks->by_start, block->start);
    if (block->start >= start && block->end <= end) {
        tdelete(block, &blocks->root, by_range);
        free(block);
        return true;
    }
    if (block->start >= start) {
        block->start = end;
        return true;
    }
    struct zs_allocation above = *block;
    above.start = end;
    block->end = start;
    return above.start >= above.end || insert(blocks, &above);
}

bool zs_blocks_clear(struct zs_blocks *blocks, uint64_t start, uint64_t end)
{
    for (struct zs_allocation *block; (block = overlapping(blocks, start, end));)
        if (!cut(blocks, block, start, end))
            return false;
    return true;
}

bool zs_blocks_add(struct zs_blocks *blocks, const struct zs_allocation *block)
{
    if (block->start >= block->end)
        return true;
    struct zs_allocation *old = zs_blocks_at(blocks, block->start);
    if (old && old->end >= block->end && block->start == block->base &&
        block->end - block->start >= block->size) {
        uint64_t room = old->end;
        *old = *block;
        old->end = room;
        return true;
    }
    return zs_blocks_clear(blocks, block->start, block->end) && insert(blocks, block);
}

void zs_blocks_free(struct zs_blocks *blocks)
{
    tdestroy(blocks->root, free);
    blocks->root = NULL;
    zs_map_free(&blocks->by_start);
}
