#include "analysis/inline_chains.h"

static uint32_t extend(struct zs_inline_chains *chains, uint32_t outer, uint32_t function)
{
    uint64_t *chain = zs_map_insert(&chains->by_link, (uint64_t)outer << 32 | function);
    if (chain && *chain)
        return (uint32_t)*chain;
    if (!chain || !zs_vec_push(&chains->links, (struct zs_inline_link){outer, function})) {
        chains->out_of_memory = true;
        return outer;
    }
    *chain = chains->links.count;
    return (uint32_t)*chain;
}

uint32_t zs_inline_chains_at(struct zs_inline_chains *chains, uint32_t module, uint64_t address)
{
    const uint64_t *known = zs_map_find(&chains->by_place, zs_place_key(module, address));
    if (known)
        return (uint32_t)*known;
    struct zs_source_frame frames[ZS_SOURCE_MAX_FRAMES];
    uint32_t chain = ZS_EMPTY_CHAIN;
    for (size_t i = zs_program_frames_at(chains->program, module, address, frames) - 1; i-- > 0;)
        chain = extend(chains, chain,
                       zs_program_inlined_function(chains->program, module, address, &frames[i]));
    uint64_t *slot = zs_map_insert(&chains->by_place, zs_place_key(module, address));
    if (slot)
        *slot = chain;
    return chain;
}

uint32_t zs_inline_chains_descend(struct zs_inline_chains *chains, struct zs_calltree *tree,
                                  bool rooted, uint32_t node, uint32_t chain)
{
    if (chain == ZS_EMPTY_CHAIN)
        return node;
    uint64_t key = (uint64_t)node << 32 | chain;
    const uint64_t *known = zs_map_find(&chains->nodes, key);
    if (known)
        return (uint32_t)*known;
    const struct zs_inline_link *link = zs_inline_link(chains, chain);
    uint32_t found = zs_inline_chains_descend(chains, tree, rooted, node, link->outer);
    if (!rooted || found != ZS_CALLTREE_ROOT ||
        zs_program_function(chains->program, link->function)->named)
        found = zs_calltree_descend(
            tree, found,
            &(struct zs_call_node){.function = link->function, .kind = ZS_CALL_INLINED});
    uint64_t *slot = found == UINT32_MAX ? NULL : zs_map_insert(&chains->nodes, key);
    if (!slot) {
        chains->out_of_memory = true;
        return node;
    }
    *slot = found;
    return found;
}

void zs_inline_chains_free(struct zs_inline_chains *chains)
{
    zs_vec_free(&chains->links);
    zs_map_free(&chains->by_link);
    zs_map_free(&chains->by_place);
    zs_map_free(&chains->nodes);
}
