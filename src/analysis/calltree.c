#include "analysis/calltree.h"

/* A child's key packs its parent, its function and enough of the site to tell apart the calls of
 * one function. */
enum { SITE_BITS = 16, FUNCTION_BITS = 26 };

static bool ensure_root(struct zs_calltree *tree)
{
    return tree->nodes.count || zs_vec_push(&tree->nodes, (struct zs_call_node){0});
}

/* The node into which a call of `function` from `parent` folds, or the root if it does not. */
static uint32_t recursion_target(const struct zs_calltree *tree, uint32_t parent, uint32_t function)
{
    uint32_t latest = ZS_CALLTREE_ROOT;
    for (uint32_t at = parent; at != ZS_CALLTREE_ROOT; at = tree->nodes.items[at].parent) {
        if (tree->nodes.items[at].function != function)
            continue;
        if (at == parent || latest)
            return latest ? latest : at;
        latest = at;
    }
    return ZS_CALLTREE_ROOT;
}

static uint32_t add_child(struct zs_calltree *tree, uint32_t parent,
                          const struct zs_call_node *call)
{
    uint32_t child = (uint32_t)tree->nodes.count;
    struct zs_call_node node = {.function = call->function,
                                .parent = parent,
                                .depth = (uint16_t)(tree->nodes.items[parent].depth + 1),
                                .kind = call->kind,
                                .signal = call->signal,
                                .site = call->site};
    if (!zs_vec_push(&tree->nodes, node))
        return UINT32_MAX;
    struct zs_call_node *above = &tree->nodes.items[parent];
    if (above->last_child)
        tree->nodes.items[above->last_child].next_sibling = child;
    else
        above->first_child = child;
    above->last_child = child;
    return child;
}

static uint32_t place_call(struct zs_calltree *tree, uint32_t parent,
                           const struct zs_call_node *call)
{
    uint32_t elder =
        tree->joins_neighbours ? tree->nodes.items[parent].last_child : ZS_CALLTREE_ROOT;
    if (elder && tree->nodes.items[elder].function == call->function &&
        tree->nodes.items[elder].kind == call->kind &&
        tree->nodes.items[elder].signal == call->signal)
        return elder;
    uint32_t folded = recursion_target(tree, parent, call->function);
    if (folded)
        return folded;
    if (tree->nodes.items[parent].depth < ZS_CALLTREE_MAX_DEPTH &&
        tree->nodes.count < ZS_CALLTREE_MAX_NODES)
        return add_child(tree, parent, call);
    tree->overflowed = true;
    return parent;
}

uint32_t zs_calltree_descend(struct zs_calltree *tree, uint32_t parent,
                             const struct zs_call_node *call)
{
    /* A signal interrupts anywhere, so its number says more than its place. */
    uint64_t site = call->kind == ZS_CALL_SIGNAL ? call->signal : call->site;
    uint64_t key = ((uint64_t)parent << FUNCTION_BITS | call->function) << SITE_BITS |
                   (tree->by_site ? site % (1 << SITE_BITS) : 0);
    const uint64_t *known = zs_map_find(&tree->children, key);
    if (known)
        return (uint32_t)*known;
    uint32_t child = ensure_root(tree) ? place_call(tree, parent, call) : UINT32_MAX;
    uint64_t *slot = child == UINT32_MAX ? NULL : zs_map_insert(&tree->children, key);
    if (!slot)
        return UINT32_MAX;
    *slot = child;
    return child;
}

struct zs_call_total *zs_calltree_total(struct zs_calltree *tree, uint32_t function)
{
    while (tree->totals.count <= function)
        if (!zs_vec_push(&tree->totals, (struct zs_call_total){0}))
            return NULL;
    return &tree->totals.items[function];
}

bool zs_calltree_add_stack(struct zs_calltree *tree, const struct zs_call_node *calls, size_t count,
                           uint64_t weight)
{
    if (!ensure_root(tree))
        return false;
    tree->stacks++;
    uint32_t node = ZS_CALLTREE_ROOT;
    for (size_t i = 0; i < count; i++) {
        node = zs_calltree_descend(tree, node, &calls[i]);
        struct zs_call_total *total = zs_calltree_total(tree, calls[i].function);
        if (node == UINT32_MAX || !total)
            return false;
        if (total->stamp != tree->stacks && calls[i].kind != ZS_CALL_INLINED)
            total->inclusive += weight;
        total->stamp = tree->stacks;
    }
    tree->nodes.items[node].own += weight;
    return true;
}

static bool is_outermost(const struct zs_calltree *tree, const struct zs_call_node *node)
{
    for (uint32_t at = node->parent; at != ZS_CALLTREE_ROOT; at = tree->nodes.items[at].parent)
        if (tree->nodes.items[at].function == node->function)
            return false;
    return true;
}

bool zs_calltree_finish(struct zs_calltree *tree, uint32_t function_count)
{
    if (!ensure_root(tree) || !zs_calltree_total(tree, function_count))
        return false;
    zs_vec_each (node, &tree->nodes)
        node->inclusive = node->own;
    for (size_t i = tree->nodes.count - 1; i > 0; i--)
        tree->nodes.items[tree->nodes.items[i].parent].inclusive += tree->nodes.items[i].inclusive;
    /* No frame is entered or left for these, so only the tree knows their totals. */
    zs_vec_each (node, &tree->nodes)
        if (node->kind == ZS_CALL_INLINED && is_outermost(tree, node))
            tree->totals.items[node->function].inclusive += node->inclusive;
    return true;
}

void zs_calltree_free(struct zs_calltree *tree)
{
    zs_vec_free(&tree->nodes);
    zs_vec_free(&tree->totals);
    zs_map_free(&tree->children);
}

uint32_t zs_calltree_next(const struct zs_calltree *tree, uint32_t node, bool descend)
{
    const struct zs_call_node *nodes = tree->nodes.items;
    if (descend && nodes[node].first_child)
        return nodes[node].first_child;
    while (node != ZS_CALLTREE_ROOT && !nodes[node].next_sibling)
        node = nodes[node].parent;
    return nodes[node].next_sibling;
}
