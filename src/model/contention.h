/* Cache lines that threads take from each other. Threads are modelled one at a time, so an access
 * finds its line gone by chance, at the rate that the trace showed. */
#ifndef ZS_MODEL_CONTENTION_H
#define ZS_MODEL_CONTENTION_H

#include <stdbool.h>

#include "base/map.h"
#include "base/vec.h"

struct zs_contended_line {
    double chance, atomic_chance; /* that an access finds it gone, unless it has only just come */

    /* The model's to set. */
    double arrival;
    double handoffs;
};

/* A zeroed one is empty. */
struct zs_contention {
    ZS_VEC(struct zs_contended_line) lines;
    struct zs_map
        by_line;      /* from an address over ZS_LINE_BYTES, to its index, for those to model */
    double uncounted; /* hand-overs of other lines, which the model takes for plain misses */
    double seen;      /* the share of the trace that was searched for such lines */
};

static inline void zs_contention_free(struct zs_contention *contention)
{
    zs_vec_free(&contention->lines);
    zs_map_free(&contention->by_line);
}

#endif
