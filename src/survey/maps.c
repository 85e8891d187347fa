#include "survey/maps.h"

/* The trees are treaps. Node 0 stands for none. */

static uint64_t priority(const struct zs_maps_pool *pool, uint32_t node)
{
    uint64_t mixed = pool->nodes.items[node].span.first * UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return mixed ^ mixed >> 32;
}

static uint32_t add_node(struct zs_maps_pool *pool, struct zs_maps_node node)
{
    if (pool->nodes.count == ZS_MAPS_MAX_NODES)
        pool->status = ZS_ERR_LIMIT;
    else if (!zs_vec_push(&pool->nodes, node))
        pool->status = ZS_ERR_MEMORY;
    return pool->status ? 0 : (uint32_t)pool->nodes.count - 1;
}

static uint32_t make_writable(struct zs_maps_pool *pool, uint32_t owner, uint32_t node)
{
    struct zs_maps_node copy = pool->nodes.items[node];
    if (copy.owner == owner)
        return node;
    copy.owner = owner;
    return add_node(pool, copy);
}

struct halves {
    uint32_t low, high;
};

/* The spans that start below `address`, and the others. */
static struct halves split(struct zs_maps_pool *pool, uint32_t owner, uint32_t node,
                           uint64_t address)
{
    if (!node || !(node = make_writable(pool, owner, node)))
        return (struct halves){0};
    struct zs_maps_node top = pool->nodes.items[node];
    bool is_low = top.span.first < address;
    struct halves halves = split(pool, owner, is_low ? top.right : top.left, address);
    if (is_low) {
        pool->nodes.items[node].right = halves.low;
        halves.low = node;
    } else {
        pool->nodes.items[node].left = halves.high;
        halves.high = node;
    }
    return halves;
}

static uint32_t join(struct zs_maps_pool *pool, uint32_t owner, uint32_t low, uint32_t high)
{
    if (!low || !high)
        return low | high;
    bool low_on_top = priority(pool, low) > priority(pool, high);
    uint32_t top = make_writable(pool, owner, low_on_top ? low : high);
    if (!top)
        return 0;
    if (low_on_top) {
        uint32_t right = join(pool, owner, pool->nodes.items[top].right, high);
        pool->nodes.items[top].right = right;
    } else {
        uint32_t left = join(pool, owner, low, pool->nodes.items[top].left);
        pool->nodes.items[top].left = left;
    }
    return top;
}

/* Puts in a span, and drops those that start inside it. */
static void replace(struct zs_maps_pool *pool, struct zs_maps *space, struct zs_extent span)
{
    uint32_t owner = space->owner;
    struct halves outer = split(pool, owner, space->root, span.first);
    uint32_t high =
        span.last == UINT64_MAX ? 0 : split(pool, owner, outer.high, span.last + 1).high;
    uint32_t node = add_node(pool, (struct zs_maps_node){.span = span, .owner = owner});
    space->root = join(pool, owner, join(pool, owner, outer.low, node), high);
}

int zs_maps_map(struct zs_maps_pool *pool, struct zs_maps *space, const struct zs_extent *span,
                struct zs_error *error)
{
    if (!pool->nodes.count)
        add_node(pool, (struct zs_maps_node){0});
    if (!space->owner)
        space->owner = ++pool->owners;
    const struct zs_extent *found = zs_maps_find(pool, space, span->last);
    struct zs_extent tail = found ? *found : *span;
    found = zs_maps_find(pool, space, span->first);
    struct zs_extent head = found ? *found : *span;
    if (head.first < span->first) {
        head.last = span->first - 1;
        replace(pool, space, head);
    }
    if (tail.last > span->last) {
        tail.first = span->last + 1;
        replace(pool, space, tail);
    }
    replace(pool, space, *span);
    if (pool->status == ZS_ERR_LIMIT)
        return zs_fail(error, ZS_ERR_LIMIT, "the recording has more than %d mappings",
                       ZS_MAPS_MAX_NODES);
    return pool->status ? zs_fail_memory(error) : ZS_OK;
}

const struct zs_extent *zs_maps_find(const struct zs_maps_pool *pool, const struct zs_maps *space,
                                     uint64_t address)
{
    for (uint32_t node = space->root; node;) {
        const struct zs_maps_node *at = &pool->nodes.items[node];
        if (address >= at->span.first && address <= at->span.last)
            return &at->span;
        node = address < at->span.first ? at->left : at->right;
    }
    return NULL;
}

struct zs_maps zs_maps_fork(struct zs_maps *parent)
{
    parent->owner = 0;
    return *parent;
}
