/* Address spaces: which mapping covers an address. Each is a tree in a shared pool, and a fork
 * shares its parent's nodes until one of them changes, so that neither many mappings nor many
 * forks take quadratic time or memory. */
#ifndef ZS_SURVEY_SPACE_H
#define ZS_SURVEY_SPACE_H

#include <stdint.h>

#include "base/error.h"
#include "base/vec.h"

#define ZS_SPACE_MAX_NODES (1 << 23)

struct zs_extent {
    uint64_t first, last; /* both inside */
    uint64_t bias;        /* an address less this is the offset in the module */
    uint32_t module;
};

struct zs_space_node {
    struct zs_extent span;
    uint32_t left, right;
    uint32_t owner; /* the one space that may change it in place */
};

/* A zeroed pool is empty, and so is a zeroed space. */
struct zs_space_pool {
    ZS_VEC(struct zs_space_node) nodes;
    uint32_t owners;
    int status; /* a failure sticks */
};

struct zs_space {
    uint32_t root, owner;
};

/* The new span replaces whatever it overlaps. */
int zs_space_map(struct zs_space_pool *pool, struct zs_space *space, const struct zs_extent *span,
                 struct zs_error *error);
/* Good until the next mapping; or NULL. */
const struct zs_extent *zs_space_find(const struct zs_space_pool *pool,
                                      const struct zs_space *space, uint64_t address);
struct zs_space zs_space_fork(struct zs_space *parent);

#endif
