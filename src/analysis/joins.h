/* Where the ways out of a branch meet again: its immediate post-dominator, in the graph of the
 * control flow that some traces took. A call leads to the instruction after it. */
#ifndef ZS_ANALYSIS_JOINS_H
#define ZS_ANALYSIS_JOINS_H

#include "base/map.h"
#include "base/vec.h"
#include "trace/reader.h"

/* Instructions go by keys of the caller's: never 0, and `length` apart where one follows another.
 */
#define ZS_JOIN_AT_RETURN 0

struct zs_join_edge {
    uint32_t from, to;
};

/* A zeroed one is empty. */
struct zs_joins {
    struct zs_map nodes; /* by key; node 0 stands after every return */
    ZS_VEC(uint64_t) keys;
    ZS_VEC(struct zs_join_edge) edges;
    uint32_t *joins; /* by node */
    bool out_of_memory;
};

/* `keys` are by id. */
int zs_joins_add(struct zs_joins *joins, const struct zs_reader *reader, const uint64_t *keys,
                 struct zs_error *error);
/* Call it once, after the last trace. */
int zs_joins_solve(struct zs_joins *joins, struct zs_error *error);
uint64_t zs_joins_after(const struct zs_joins *joins, uint64_t key);
void zs_joins_free(struct zs_joins *joins);

#endif
