/* A trace has no wrong path. But that path usually rejoins the right one soon, and starts the same
 * loads while the branch is still unresolved. So the ops after a misprediction are timed a second
 * time, by their dependences alone, as if they had followed the branch at once. */
#ifndef ZS_MODEL_WRONG_PATH_H
#define ZS_MODEL_WRONG_PATH_H

#include <string.h>

#include "model/op.h"
#include "model/resource.h"

#define ZS_WRONG_PATH_OPS 64
#define ZS_WRONG_PATH_REJOINS 0.75 /* how often */

struct zs_wrong_path {
    unsigned ops_left;
    double now, resolved;
    double ready[ZS_REG_COUNT];
};

static inline void zs_wrong_path_begin(struct zs_wrong_path *path, const double ready[ZS_REG_COUNT],
                                       double now, double resolved)
{
    path->ops_left = ZS_WRONG_PATH_OPS;
    path->now = now;
    path->resolved = resolved;
    memcpy(path->ready, ready, sizeof path->ready);
}

static inline double zs_wrong_path_address(const struct zs_wrong_path *path, const struct zs_op *op)
{
    return zs_later(path->now, zs_later(path->ready[op->base], path->ready[op->index]));
}

/* How long the miss of a load whose address is ready at `address` has been under way by then. */
static inline double zs_wrong_path_head_start(const struct zs_wrong_path *path,
                                              const struct zs_op *op, double address)
{
    if (!path->ops_left)
        return 0;
    double early = zs_wrong_path_address(path, op);
    return early < path->resolved ? ZS_WRONG_PATH_REJOINS * (address - early) : 0;
}

static inline void zs_wrong_path_run(struct zs_wrong_path *path, const struct zs_op *op,
                                     double slot, double latency)
{
    path->ops_left--;
    path->now += slot;
    double ready = zs_wrong_path_address(path, op);
    for (size_t i = 0; i < op->source_count; i++)
        ready = zs_later(ready, path->ready[op->sources[i]]);
    for (size_t i = 0; i < op->result_count; i++)
        path->ready[op->results[i]] = ready + latency;
}

#endif
