/* The inlined calls that lead to an instruction, as frames of a call tree. */
#ifndef ZS_ANALYSIS_INLINE_CHAINS_H
#define ZS_ANALYSIS_INLINE_CHAINS_H

#include "analysis/calltree.h"
#include "analysis/program.h"

#define ZS_EMPTY_CHAIN 0

struct zs_inline_link {
    uint32_t outer; /* the chain without this call */
    uint32_t function;
};

/* Set `program`, and zero the rest. Running out of memory sticks. */
struct zs_inline_chains {
    struct zs_program *program;
    ZS_VEC(struct zs_inline_link) links; /* by chain, less one */
    struct zs_map by_link, by_place, nodes;
    bool out_of_memory;
};

uint32_t zs_inline_chains_at(struct zs_inline_chains *chains, uint32_t module, uint64_t address);
/* The node of one tree to which `chain` leads from `node`. In a tree that is `rooted` at the
 * query's function, no other hangs from the root. */
uint32_t zs_inline_chains_descend(struct zs_inline_chains *chains, struct zs_calltree *tree,
                                  bool rooted, uint32_t node, uint32_t chain);
void zs_inline_chains_free(struct zs_inline_chains *chains);

static inline const struct zs_inline_link *zs_inline_link(const struct zs_inline_chains *chains,
                                                          uint32_t chain)
{
    return &chains->links.items[chain - 1];
}

#endif
