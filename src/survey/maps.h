/* Address spaces: which mapping covers an address. Each is a tree in a shared pool, and a fork
 * shares its parent's nodes until one of them changes, so that neither many mappings nor many
 * forks take quadratic time or memory. */
#ifndef ZS_SURVEY_MAPS_H
#define ZS_SURVEY_MAPS_H

#include <stdint.h>

#include "base/error.h"
#include "base/vec.h"

#define ZS_MAPS_MAX_NODES (1 << 23)

struct zs_extent {
    uint64_t first, last; /* both inside */
    uint64_t bias;        /* an address less this is the offset in the module */
    uint32_t module;
};

struct zs_maps_node {
    struct zs_extent span;
    uint32_t left, right;
    uint32_t owner; /* the one space that may change it in place */
};

/* A zeroed pool is empty, and so is a zeroed space. */
struct zs_maps_pool {
    ZS_VEC(struct zs_maps_node) nodes;
    uint32_t owners;
    int status; /* a failure sticks */
};

struct zs_maps {
    uint32_t root, owner;
};

/* The new span replaces whatever it overlaps. */
int zs_maps_map(struct zs_maps_pool *pool, struct zs_maps *space, const struct zs_extent *span,
                struct zs_error *error);
/* Good until the next mapping; or NULL. */
const struct zs_extent *zs_maps_find(const struct zs_maps_pool *pool, const struct zs_maps *space,
                                     uint64_t address);
struct zs_maps zs_maps_fork(struct zs_maps *parent);

#endif
