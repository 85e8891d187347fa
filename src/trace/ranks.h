/* How many dropped calls began before each kept one, in bounded memory.
 *
 * Threads deliver their calls late, so no start can be forgotten until the end. Old starts are
 * merged into stretches instead, though never across a kept call. Only one that comes in later
 * still can fall inside a stretch, and its rank is then an estimate. A zeroed one is empty. */
#ifndef ZS_TRACE_RANKS_H
#define ZS_TRACE_RANKS_H

#include <stdint.h>

#include "base/vec.h"

struct zs_rank_stretch {
    uint64_t first, last, count;
};

struct zs_rank {
    uint64_t start, dropped_before;
};

struct zs_ranks {
    ZS_VEC(struct zs_rank_stretch) dropped;
    ZS_VEC(struct zs_rank) kept;
    size_t threads; /* that deliver calls; for the caller to count */
    size_t merged;  /* stretches after the latest merge */
};

/* False when out of memory. */
bool zs_ranks_add(struct zs_ranks *ranks, uint64_t start, bool is_kept);
/* Sorts `kept` and fills it in. Returns whether every rank is exact. */
bool zs_ranks_settle(struct zs_ranks *ranks);
void zs_ranks_free(struct zs_ranks *ranks);

#endif
