/* The cost of each instruction under each stack of call sites. A profile's tree knows functions
 * alone, and its sites know no callers. */
#ifndef ZS_ANALYSIS_STACK_COSTS_H
#define ZS_ANALYSIS_STACK_COSTS_H

#include "analysis/calltree.h"
#include "analysis/recording.h"

struct zs_code_place {
    uint64_t address;
    uint32_t module, function;
};

/* Set `program`, and zero the rest. Running out of memory sticks. */
struct zs_stack_costs {
    struct zs_program *program;
    ZS_VEC(struct zs_code_place) places;
    struct zs_map by_address;
    struct zs_calltree callers; /* a node's `function` is the number of a place */
    struct zs_map costs;        /* by zs_stack_cost_key() */
    uint64_t total;
    bool out_of_memory;
};

static inline uint64_t zs_stack_cost_key(uint32_t callers, uint32_t place)
{
    return (uint64_t)callers << 32 | place;
}

uint32_t zs_stack_costs_place(struct zs_stack_costs *costs, struct zs_code_place place);
/* The node for a call made at `place`, under the node `callers`. */
uint32_t zs_stack_costs_call(struct zs_stack_costs *costs, uint32_t callers, uint32_t place);
void zs_stack_costs_add(struct zs_stack_costs *costs, uint32_t callers, uint32_t place,
                        uint64_t cost);
/* Fails if memory ran out, or if nothing passed the query's filters. */
int zs_stack_costs_finish(const struct zs_stack_costs *costs, struct zs_error *error);
void zs_stack_costs_free(struct zs_stack_costs *costs);

/* Past `limit` entries, the cheapest lose their callers, and a note says so. */
int zs_traces_stack_costs(const struct zs_traces *traces, const struct zs_query *query,
                          size_t limit, struct zs_stack_costs *costs, struct zs_error *error);

#endif
