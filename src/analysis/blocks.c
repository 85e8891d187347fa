#include "analysis/blocks.h"

#include <search.h>
#include <stdlib.h>

/* No two blocks in a tree overlap, so one that does is a match. */
static int by_range(const void *left, const void *right)
{
    const struct zs_block *a = left, *b = right;
    return a->end <= b->start ? -1 : a->start >= b->end;
}

struct zs_block *zs_blocks_find(const struct zs_blocks *blocks, uint64_t start, uint64_t end)
{
    struct zs_block key = {.start = start, .end = end};
    struct zs_block **found = start < end ? tfind(&key, &blocks->root, by_range) : NULL;
    return found ? *found : NULL;
}

static bool insert(struct zs_blocks *blocks, const struct zs_block *block)
{
    struct zs_block *copy = malloc(sizeof *copy);
    if (!copy)
        return false;
    *copy = *block;
    if (tsearch(copy, &blocks->root, by_range))
        return true;
    free(copy);
    return false;
}

static bool cut(struct zs_blocks *blocks, struct zs_block *block, uint64_t start, uint64_t end)
{
    if (block->start >= start && block->end <= end) {
        tdelete(block, &blocks->root, by_range);
        free(block);
        return true;
    }
    if (block->start >= start) {
        block->start = end;
        return true;
    }
    struct zs_block above = *block;
    above.start = end;
    block->end = start;
    return above.start >= above.end || insert(blocks, &above);
}

bool zs_blocks_clear(struct zs_blocks *blocks, uint64_t start, uint64_t end)
{
    for (struct zs_block *block; (block = zs_blocks_find(blocks, start, end));)
        if (!cut(blocks, block, start, end))
            return false;
    return true;
}

bool zs_blocks_add(struct zs_blocks *blocks, const struct zs_block *block)
{
    if (block->start >= block->end)
        return true;
    struct zs_block *old = zs_blocks_find(blocks, block->start, block->end);
    if (old && old->start == block->start && old->end == block->end) {
        *old = *block;
        return true;
    }
    return (!old || zs_blocks_clear(blocks, block->start, block->end)) && insert(blocks, block);
}

void zs_blocks_free(struct zs_blocks *blocks)
{
    tdestroy(blocks->root, free);
    blocks->root = NULL;
}
