/* Cache lines that threads take from each other. Threads are modelled one at a time, so an access
 * finds its line gone by chance, at the rate that the trace showed. */
#ifndef ZS_MODEL_CONTENTION_H
#define ZS_MODEL_CONTENTION_H

#include <stdbool.h>

#include "base/map.h"
#include "base/vec.h"
#include "model/step.h"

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
    uint64_t random;
};

/* Forgets what a run of the model has set. */
void zs_contention_restart(struct zs_contention *contention);
/* Whether the step, at `time`, finds a line gone. That is then back after `latency`. */
bool zs_contention_loses(struct zs_contention *contention, const struct zs_step *step, double time,
                         double latency);
void zs_contention_free(struct zs_contention *contention);

#endif
