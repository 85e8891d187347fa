#include "analysis/call_links.h"

#include "base/util.h"

/* A node on the path from the root: its function, and its link plus 1, or 0 for an outermost one.
 */
struct step {
    uint32_t function;
    size_t link;
};

static void open_sum(struct zs_call_sum *sum, const struct zs_call_node *node)
{
    sum->own += node->own;
    sum->calls += node->calls;
    if (!sum->open++)
        sum->inclusive += node->inclusive;
}

static void close_step(struct zs_call_links *links, struct step step)
{
    links->functions[step.function].open--;
    if (step.link)
        links->links.items[step.link - 1].open--;
}

/* 0 when out of memory. */
static size_t find_link(struct zs_call_links *links, struct zs_map *known, uint32_t caller,
                        uint32_t callee)
{
    uint64_t *link = zs_map_insert(known, (uint64_t)caller << 32 | callee);
    if (link && !*link &&
        zs_vec_push(&links->links, (struct zs_call_sum){.caller = caller, .callee = callee}))
        *link = links->links.count;
    return link ? *link : 0;
}

static bool sum_nodes(const struct zs_calltree *tree, struct zs_call_links *links,
                      struct zs_map *known)
{
    struct step path[ZS_CALLTREE_MAX_DEPTH + 1];
    size_t depth = 0;
    for (uint32_t at = ZS_CALLTREE_ROOT; (at = zs_calltree_next(tree, at, true));) {
        const struct zs_call_node *node = &tree->nodes.items[at];
        while (depth && depth >= node->depth)
            close_step(links, path[--depth]);
        struct step step = {.function = node->function};
        open_sum(&links->functions[node->function], node);
        if (depth) {
            step.link = find_link(links, known, path[depth - 1].function, node->function);
            if (!step.link)
                return false;
            open_sum(&links->links.items[step.link - 1], node);
        }
        path[depth++] = step;
    }
    return true;
}

static int costliest_first(const void *left, const void *right)
{
    const struct zs_call_sum *a = left, *b = right;
    if (a->inclusive != b->inclusive)
        return ZS_COMPARE(b->inclusive, a->inclusive);
    return a->caller != b->caller ? ZS_COMPARE(a->caller, b->caller)
                                  : ZS_COMPARE(a->callee, b->callee);
}

bool zs_call_links_build(const struct zs_calltree *tree, uint32_t function_count,
                         struct zs_call_links *links)
{
    *links = (struct zs_call_links){
        .functions = calloc((size_t)function_count + 1, sizeof *links->functions)};
    struct zs_map known = {0};
    bool fits = links->functions && sum_nodes(tree, links, &known);
    zs_map_free(&known);
    zs_vec_sort(&links->links, costliest_first);
    return fits;
}

void zs_call_links_free(struct zs_call_links *links)
{
    free(links->functions);
    zs_vec_free(&links->links);
}
