#include "analysis/flow_order.h"

#include <string.h>

#include "base/util.h"

/* Loops inside so many others are not looked for, which keeps the work linear. */
enum { DEEPEST_LOOP = 32 };

bool zs_flow_order_init(struct zs_flow_order *order, const struct zs_common_code *code)
{
    *order = (struct zs_flow_order){.code = code,
                                    .nodes = calloc(code->spots.count, sizeof *order->nodes)};
    for (uint32_t spot = 0; order->nodes && spot < code->spots.count; spot++)
        order->nodes[spot].same = spot;
    return order->nodes;
}

void zs_flow_order_free(struct zs_flow_order *order)
{
    free(order->nodes);
    zs_vec_free(&order->seen);
    zs_map_free(&order->edges);
}

void zs_flow_order_add_edge(struct zs_flow_order *order, uint32_t from, uint32_t to)
{
    order->nodes[from].successor = to;
    if (!order->nodes[to].is_seen) {
        order->nodes[to].is_seen = true;
        order->out_of_memory |= !zs_vec_push(&order->seen, to);
    }
    if (from != ZS_NO_SPOT)
        order->out_of_memory |= !zs_map_insert(&order->edges, (uint64_t)from << 32 | to);
}

static uint32_t source_of(const struct zs_map_entry *edge)
{
    return (uint32_t)(edge->key >> 32);
}

static uint32_t target_of(const struct zs_map_entry *edge)
{
    return (uint32_t)edge->key;
}

/* What the search for loops, Tarjan's, knows of a spot. */
struct visit {
    uint32_t first_edge, end_edge, next_edge;
    uint32_t caller;     /* the spot from which the search came */
    uint32_t index, low; /* 0 until it is visited */
    uint32_t reaching;   /* an indirect jump that leads here, or ZS_NO_SPOT */
    bool is_open;        /* in the part that is being ordered, and not yet placed */
};

struct sorter {
    struct zs_flow_order *order;
    struct visit *visits; /* by spot */
    uint32_t *targets;    /* of the edges, by source */
    uint32_t *ranked;     /* the nodes, by rank */
    uint32_t *starts, *stack;
    uint32_t visited, stacked;
    uint32_t placed; /* the lowest rank given so far, since components come last first */
};

static uint32_t find_node(struct zs_flow_node *nodes, uint32_t spot)
{
    while (nodes[spot].same != spot) {
        nodes[spot].same = nodes[nodes[spot].same].same;
        spot = nodes[spot].same;
    }
    return spot;
}

static void join_dispatches(struct sorter *sorter)
{
    struct zs_flow_order *order = sorter->order;
    zs_map_each (edge, &order->edges) {
        if (order->code->spots.items[source_of(edge)].flow != ZS_FLOW_INDIRECT_JUMP)
            continue;
        uint32_t *reaching = &sorter->visits[target_of(edge)].reaching;
        if (*reaching != ZS_NO_SPOT) {
            uint32_t node = find_node(order->nodes, *reaching);
            order->nodes[find_node(order->nodes, source_of(edge))].same = node;
            order->nodes[node].is_dispatch = true;
        }
        *reaching = source_of(edge);
    }
    zs_vec_each (spot, &order->seen)
        order->nodes[*spot].same = find_node(order->nodes, *spot);
}

static void list_edges(struct sorter *sorter)
{
    const struct zs_flow_order *order = sorter->order;
    zs_map_each (edge, &order->edges)
        sorter->visits[zs_flow_order_node(order, source_of(edge))].next_edge++;
    uint32_t listed = 0;
    zs_vec_each (spot, &order->seen) {
        struct visit *visit = &sorter->visits[*spot];
        visit->first_edge = visit->end_edge = listed;
        listed += visit->next_edge;
    }
    zs_map_each (edge, &order->edges) {
        struct visit *visit = &sorter->visits[zs_flow_order_node(order, source_of(edge))];
        sorter->targets[visit->end_edge++] = zs_flow_order_node(order, target_of(edge));
    }
}

static void arrive(struct sorter *sorter, uint32_t spot, uint32_t caller)
{
    struct visit *visit = &sorter->visits[spot];
    visit->caller = caller;
    visit->next_edge = visit->first_edge;
    visit->index = visit->low = ++sorter->visited;
    sorter->stack[sorter->stacked++] = spot;
}

/* Ranks the component that `root` leads. If that is a loop, it starts where it was entered, or at
 * an interpreter's dispatch. */
static void place_component(struct sorter *sorter, uint32_t root)
{
    struct zs_flow_node *nodes = sorter->order->nodes;
    uint32_t end = sorter->placed, head = end, spot;
    do {
        spot = sorter->stack[--sorter->stacked];
        sorter->visits[spot].is_open = false;
        sorter->ranked[--sorter->placed] = spot;
        if (nodes[spot].is_dispatch || (spot == root && head == end))
            head = sorter->placed;
    } while (spot != root);
    uint32_t *first = &sorter->ranked[sorter->placed], start = sorter->ranked[head];
    memmove(first + 1, first, (head - sorter->placed) * sizeof *first);
    *first = start;
    if (end - sorter->placed > 1)
        nodes[start].loop_end = end;
}

static void search_from(struct sorter *sorter, uint32_t start)
{
    arrive(sorter, start, ZS_NO_SPOT);
    for (uint32_t spot = start; spot != ZS_NO_SPOT;) {
        struct visit *visit = &sorter->visits[spot];
        if (visit->next_edge == visit->end_edge) {
            if (visit->low == visit->index)
                place_component(sorter, spot);
            spot = visit->caller;
            sorter->visits[spot].low = ZS_MIN(sorter->visits[spot].low, visit->low);
            continue;
        }
        uint32_t target = sorter->targets[visit->next_edge++];
        const struct visit *next = &sorter->visits[target];
        if (next->is_open && next->index) {
            visit->low = ZS_MIN(visit->low, next->index);
        } else if (next->is_open) {
            arrive(sorter, target, spot);
            spot = target;
        }
    }
}

/* Orders the nodes that now have the ranks from `first` to `end`, then the body of each loop. */
static void sort_part(struct sorter *sorter, uint32_t first, uint32_t end, unsigned depth)
{
    for (uint32_t rank = first; rank < end; rank++) {
        uint32_t spot = sorter->starts[rank] = sorter->ranked[rank];
        sorter->visits[spot].is_open = true;
        sorter->visits[spot].index = 0;
    }
    sorter->visited = 0;
    sorter->placed = end;
    for (uint32_t rank = first; rank < end; rank++)
        if (sorter->visits[sorter->starts[rank]].is_open)
            search_from(sorter, sorter->starts[rank]);
    for (uint32_t rank = first; rank < end && depth < DEEPEST_LOOP;) {
        uint32_t loop_end = sorter->order->nodes[sorter->ranked[rank++]].loop_end;
        if (loop_end) {
            sort_part(sorter, rank, loop_end, depth + 1);
            rank = loop_end;
        }
    }
}

static void sort(struct sorter *sorter)
{
    struct zs_flow_order *order = sorter->order;
    join_dispatches(sorter);
    list_edges(sorter);
    uint32_t count = 0;
    zs_vec_each (spot, &order->seen)
        if (zs_flow_order_node(order, *spot) == *spot)
            sorter->ranked[count++] = *spot;
    sort_part(sorter, 0, count, 0);
    for (uint32_t rank = 0; rank < count; rank++)
        order->nodes[sorter->ranked[rank]].rank = rank;
}

bool zs_flow_order_finish(struct zs_flow_order *order)
{
    size_t count = order->seen.count + 1;
    struct sorter sorter = {.order = order,
                            .visits = calloc(order->code->spots.count, sizeof *sorter.visits),
                            .targets = calloc(order->edges.count + 1, sizeof *sorter.targets),
                            .ranked = calloc(count, sizeof *sorter.ranked),
                            .starts = calloc(count, sizeof *sorter.starts),
                            .stack = calloc(count, sizeof *sorter.stack)};
    bool fits = !order->out_of_memory && sorter.visits && sorter.targets && sorter.ranked &&
                sorter.starts && sorter.stack;
    if (fits)
        sort(&sorter);
    free(sorter.visits);
    free(sorter.targets);
    free(sorter.ranked);
    free(sorter.starts);
    free(sorter.stack);
    zs_map_free(&order->edges);
    return fits;
}

uint64_t zs_flow_order_progress(const struct zs_flow_order *order, uint32_t previous, uint32_t spot)
{
    if (spot < ZS_FIRST_SPOT)
        return 0;
    const struct zs_flow_node *node = &order->nodes[zs_flow_order_node(order, spot)];
    const struct zs_flow_node *before = &order->nodes[zs_flow_order_node(order, previous)];
    bool starts_over = node->loop_end && previous >= ZS_FIRST_SPOT && before->rank >= node->rank;
    /* Of two loops that end together, the inner comes first. */
    if (starts_over)
        return ((uint64_t)node->loop_end << 32) - node->rank;
    return ((uint64_t)node->rank << 32) + 1;
}
