/* A call tree summed by function and by pair of caller and callee. What a recursion nests in itself
 * is counted once, so no sum passes the tree's whole. */
#ifndef ZS_ANALYSIS_CALL_LINKS_H
#define ZS_ANALYSIS_CALL_LINKS_H

#include "analysis/calltree.h"

struct zs_call_sum {
    uint32_t caller, callee; /* of a link */
    uint64_t own, inclusive, calls;
    uint32_t open; /* private */
};

struct zs_call_links {
    struct zs_call_sum *functions;    /* by function */
    ZS_VEC(struct zs_call_sum) links; /* costliest first */
};

/* Of a finished tree. False when out of memory; free the links either way. */
bool zs_call_links_build(const struct zs_calltree *tree, uint32_t function_count,
                         struct zs_call_links *links);
void zs_call_links_free(struct zs_call_links *links);

#endif
