/* Accesses and modelled misses by object. Each thread has caches of its own, and every access goes
 * through them. */
#ifndef ZS_ANALYSIS_OBJECT_COSTS_H
#define ZS_ANALYSIS_OBJECT_COSTS_H

#include "analysis/data_walk.h"
#include "model/machine.h"

/* A global, a thread's area, or all the blocks that one call under one stack allocated. */
struct zs_object_cost {
    struct zs_object object; /* of blocks, the first that was touched */
    uint64_t blocks, bytes;  /* that were allocated; or 1 and the size */
    uint64_t reads, writes;
    uint64_t misses[ZS_DRAM]; /* by enum zs_level */
    uint64_t prefetched, page_walks;
};

struct zs_object_costs {
    ZS_VEC(struct zs_object_cost) all; /* the costliest first */
    struct zs_stack_table stacks;
    bool saw_allocator;
};

/* Free the costs even if this fails. */
int zs_object_costs_count(const struct zs_recording *recording, const struct zs_query *query,
                          const struct zs_machine *machine, struct zs_object_costs *costs,
                          struct zs_error *error);
void zs_object_costs_free(struct zs_object_costs *costs);

#endif
