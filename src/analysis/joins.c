#include "analysis/joins.h"

#include "base/util.h"
#include "trace/tally.h"

#define EXIT 0
#define UNSEEN UINT32_MAX

static uint32_t node_of(struct zs_joins *joins, uint64_t key)
{
    uint64_t *node = zs_map_insert(&joins->nodes, key);
    if (node && !*node && zs_vec_push(&joins->keys, key))
        *node = joins->keys.count;
    joins->out_of_memory |= !node || !*node;
    return node ? (uint32_t)*node : EXIT;
}

static void add_edge(struct zs_joins *joins, uint64_t from, uint64_t to)
{
    struct zs_join_edge edge = {node_of(joins, from), to ? node_of(joins, to) : EXIT};
    joins->out_of_memory |= !zs_vec_push(&joins->edges, edge);
}

static void add_step(struct zs_joins *joins, const struct zs_trace_info *info, const uint64_t *keys,
                     uint32_t from, uint32_t to)
{
    const struct zs_trace_insn *insn = &info->insns[from];
    if (zs_flow_is_call(insn->flow))
        add_edge(joins, keys[from], keys[from] + insn->length);
    else
        add_edge(joins, keys[from], insn->flow == ZS_FLOW_RETURN ? ZS_JOIN_AT_RETURN : keys[to]);
}

int zs_joins_add(struct zs_joins *joins, const struct zs_reader *reader, const uint64_t *keys,
                 struct zs_error *error)
{
    const struct zs_trace_info *info = zs_reader_info(reader);
    struct zs_tally tally;
    ZS_TRY(zs_tally_count(reader, &(struct zs_tally_options){.thread = ZS_ALL_THREADS}, &tally,
                          error));
    for (uint32_t id = 0; id < info->insn_count; id++)
        if (tally.counts[id] > tally.stops[id])
            add_step(joins, info, keys, id, id + 1);
    for (const struct zs_pair *pair = tally.pairs; pair < tally.pairs + tally.pair_count; pair++)
        if (!zs_word_is_marker(pair->previous) && !zs_word_is_marker(pair->first))
            add_step(joins, info, keys, pair->previous, pair->first);
    zs_tally_free(&tally);
    return joins->out_of_memory ? zs_fail_memory(error) : ZS_OK;
}

/* By node. */
struct vertex {
    uint32_t first_edge; /* of those that lead to it */
    uint32_t next_edge;  /* during the search; UNSEEN before it gets here */
    uint32_t parent;
    uint32_t rank; /* in postorder */
    bool goes_on;
};

struct solver {
    struct zs_joins *joins;
    uint32_t count;
    struct vertex *vertices; /* with one more */
    uint32_t *by_rank;
};

static int by_target(const void *left, const void *right)
{
    const struct zs_join_edge *a = left, *b = right;
    return ZS_COMPARE(a->to, b->to);
}

/* What nothing followed, such as a call that never returned, leads to the exit. */
static bool index_edges(struct solver *solver)
{
    struct zs_joins *joins = solver->joins;
    zs_vec_each (edge, &joins->edges)
        solver->vertices[edge->from].goes_on = true;
    for (uint32_t node = 1; node < solver->count; node++)
        if (!solver->vertices[node].goes_on &&
            !zs_vec_push(&joins->edges, (struct zs_join_edge){node, EXIT}))
            return false;
    zs_vec_sort(&joins->edges, by_target);
    uint32_t edge = 0;
    for (uint32_t node = 0; node <= solver->count; node++) {
        while (edge < joins->edges.count && joins->edges.items[edge].to < node)
            edge++;
        solver->vertices[node] = (struct vertex){.first_edge = edge, .next_edge = UNSEEN};
    }
    return true;
}

/* Searches backwards from the exit, depth first. Returns how many nodes it reached. */
static uint32_t rank_nodes(struct solver *solver)
{
    uint32_t ranked = 0;
    solver->vertices[EXIT].next_edge = 0;
    solver->vertices[EXIT].parent = UNSEEN;
    for (uint32_t node = EXIT; node != UNSEEN;) {
        struct vertex *vertex = &solver->vertices[node];
        if (vertex->next_edge == vertex[1].first_edge) {
            vertex->rank = ranked;
            solver->by_rank[ranked++] = node;
            node = vertex->parent;
            continue;
        }
        uint32_t earlier = solver->joins->edges.items[vertex->next_edge++].from;
        struct vertex *next = &solver->vertices[earlier];
        if (next->next_edge == UNSEEN) {
            next->next_edge = next->first_edge;
            next->parent = node;
            node = earlier;
        }
    }
    return ranked;
}

static uint32_t common_join(const struct solver *solver, uint32_t a, uint32_t b)
{
    while (a != b) {
        if (solver->vertices[a].rank < solver->vertices[b].rank)
            a = solver->joins->joins[a];
        else
            b = solver->joins->joins[b];
    }
    return a;
}

/* Starts from the tree of the search, and lifts each node's join until it covers every way out. */
static void find_joins(struct solver *solver)
{
    struct zs_joins *joins = solver->joins;
    uint32_t ranked = rank_nodes(solver);
    for (uint32_t rank = 0; rank + 1 < ranked; rank++)
        joins->joins[solver->by_rank[rank]] = solver->vertices[solver->by_rank[rank]].parent;
    for (bool changed = true; changed;) {
        changed = false;
        for (uint32_t rank = ranked; rank-- > 0;) {
            uint32_t node = solver->by_rank[rank];
            const struct vertex *vertex = &solver->vertices[node];
            for (uint32_t edge = vertex->first_edge; edge < vertex[1].first_edge; edge++) {
                uint32_t *join = &joins->joins[joins->edges.items[edge].from];
                uint32_t lifted = common_join(solver, *join, node);
                changed |= lifted != *join;
                *join = lifted;
            }
        }
    }
}

int zs_joins_solve(struct zs_joins *joins, struct zs_error *error)
{
    struct solver solver = {.joins = joins, .count = (uint32_t)joins->keys.count + 1};
    solver.vertices = calloc((size_t)solver.count + 1, sizeof *solver.vertices);
    solver.by_rank = calloc(solver.count, sizeof *solver.by_rank);
    joins->joins = calloc(solver.count, sizeof *joins->joins);
    bool ready = solver.vertices && solver.by_rank && joins->joins && index_edges(&solver);
    if (ready)
        find_joins(&solver);
    free(solver.vertices);
    free(solver.by_rank);
    zs_vec_free(&joins->edges);
    return ready ? ZS_OK : zs_fail_memory(error);
}

uint64_t zs_joins_after(const struct zs_joins *joins, uint64_t key)
{
    const uint64_t *node = zs_map_find(&joins->nodes, key);
    uint32_t join = node ? joins->joins[*node] : EXIT;
    return join == EXIT ? ZS_JOIN_AT_RETURN : joins->keys.items[join - 1];
}

void zs_joins_free(struct zs_joins *joins)
{
    zs_map_free(&joins->nodes);
    zs_vec_free(&joins->keys);
    zs_vec_free(&joins->edges);
    free(joins->joins);
}
