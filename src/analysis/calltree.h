/* Who called whom, and at what cost. A zeroed tree is empty.
 *
 * Recursion is folded, so that a tree stays shallow: a function that calls itself stays in its
 * node, and one that is already on the path twice goes back to its latest node. */
#ifndef ZS_ANALYSIS_CALLTREE_H
#define ZS_ANALYSIS_CALLTREE_H

#include <stdint.h>

#include "base/map.h"
#include "base/vec.h"

/* Past these, a callee is counted as part of its caller, and `overflowed` is set. */
#define ZS_CALLTREE_MAX_DEPTH 1024
#define ZS_CALLTREE_MAX_NODES (UINT32_C(1) << 22)

/* Node 0 stands above the outermost functions. As a child or a sibling, 0 means none. */
#define ZS_CALLTREE_ROOT 0

enum zs_call_kind {
    ZS_CALL_PLAIN,
    ZS_CALL_TAIL,
    ZS_CALL_SIGNAL,
    ZS_CALL_RESUMED, /* entered in the middle: its call is not in the trace, or on another stack */
    ZS_CALL_INLINED, /* its calls cannot be counted */
};

/* A parent comes before its children, and siblings are in order of their first call. */
struct zs_call_node {
    uint32_t function, parent, first_child, last_child, next_sibling;
    uint16_t depth; /* 1 for an outermost function */
    uint8_t kind;   /* enum zs_call_kind, of the first call */
    uint8_t signal; /* with ZS_CALL_SIGNAL */
    uint64_t site;  /* of the first call, in the module of the parent's function; or 0 */
    uint64_t own, inclusive;
    uint64_t calls, recursions, unwound; /* 0 in a survey; `calls` leaves out `recursions` */
};

struct zs_call_total {
    uint64_t inclusive; /* counted once however deep the recursion */
    uint64_t calls;
    uint64_t stamp; /* private */
};

struct zs_calltree {
    bool by_site;          /* calls from different places in one function get nodes of their own */
    bool joins_neighbours; /* but not those that follow each other, as from an unrolled loop */
    bool overflowed;
    ZS_VEC(struct zs_call_node) nodes;
    ZS_VEC(struct zs_call_total) totals; /* by function, once the tree is finished */
    struct zs_map children;
    uint64_t stacks;
};

/* Adds a sample. `calls` run from the outermost in. False when out of memory. */
bool zs_calltree_add_stack(struct zs_calltree *tree, const struct zs_call_node *calls, size_t count,
                           uint64_t weight);
/* The node that `call` from `parent` leads to, which may be a folded one above it. Only the
 * function, kind, signal and site of `call` are used. UINT32_MAX when out of memory. */
uint32_t zs_calltree_descend(struct zs_calltree *tree, uint32_t parent,
                             const struct zs_call_node *call);
/* NULL when out of memory. */
struct zs_call_total *zs_calltree_total(struct zs_calltree *tree, uint32_t function);
/* Sums the inclusive costs. Afterwards the root exists. False when out of memory. */
bool zs_calltree_finish(struct zs_calltree *tree, uint32_t function_count);
void zs_calltree_free(struct zs_calltree *tree);

/* The node after `node` in depth-first order, passing over its children unless `descend`; or 0. */
uint32_t zs_calltree_next(const struct zs_calltree *tree, uint32_t node, bool descend);

#endif
