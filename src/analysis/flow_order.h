/* Orders the instructions of each function so that control only runs forward, except where a loop
 * starts over, and so that a loop's instructions lie together: a weak topological order.
 *
 * Two runs that have parted inside a call therefore meet again at the earliest place that both
 * reach, if the one that is behind in this order always moves first. */
#ifndef ZS_ANALYSIS_FLOW_ORDER_H
#define ZS_ANALYSIS_FLOW_ORDER_H

#include "analysis/common_code.h"
#include "base/map.h"

struct zs_flow_node {
    uint32_t successor; /* the latest that was seen */
    uint32_t same;      /* the spot that stands for it; see zs_flow_order_node() */
    uint32_t rank;
    uint32_t loop_end; /* if a loop starts here, the rank after its last; else 0 */
    bool is_seen, is_dispatch;
};

struct zs_flow_order {
    const struct zs_common_code *code;
    struct zs_flow_node *nodes; /* by spot */
    ZS_VEC(uint32_t) seen;      /* spots, in order of their first run */
    struct zs_map edges;
    bool out_of_memory;
};

/* False when out of memory. Free it even then. */
bool zs_flow_order_init(struct zs_flow_order *order, const struct zs_common_code *code);
void zs_flow_order_free(struct zs_flow_order *order);

void zs_flow_order_add_edge(struct zs_flow_order *order, uint32_t from, uint32_t to);

/* `to` ran next after `from` in one frame, whatever was called between. `from` is ZS_NO_SPOT at the
 * start of a frame. */
static inline void zs_flow_order_step(struct zs_flow_order *order, uint32_t from, uint32_t to)
{
    if (order->nodes[from].successor != to)
        zs_flow_order_add_edge(order, from, to);
}

/* After the last step. False when out of memory. */
bool zs_flow_order_finish(struct zs_flow_order *order);

/* An interpreter ends each operation with a copy of one indirect jump, so jumps that share a target
 * are one node. Any other spot is its own. */
static inline uint32_t zs_flow_order_node(const struct zs_flow_order *order, uint32_t spot)
{
    return order->nodes[spot].same;
}

/* How far a run has come that is at `spot` after `previous`. One that has gone back to the start of
 * a loop is beyond all in that loop, and behind all that follows it. */
uint64_t zs_flow_order_progress(const struct zs_flow_order *order, uint32_t previous,
                                uint32_t spot);

#endif
