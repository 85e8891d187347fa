/* One side of a comparison: the cost of each function by name, from whatever kind of file. */
#ifndef ZS_REPORT_COSTS_H
#define ZS_REPORT_COSTS_H

#include "analysis/profile.h"
#include "base/intern.h"

struct zs_cost_module {
    const char *name, *build_id; /* the id is empty if there is none */
};

struct zs_named_cost {
    const char *module, *function;
    uint64_t cost;
};

/* The texts are interned in `texts`, which both sides share, so equal ones have equal pointers. */
struct zs_costs {
    struct zs_intern *texts;
    const char *name;
    enum zs_evidence evidence;
    const char *unit;
    const char *scope;          /* the function to which the recording was limited, or empty */
    const char *events, *rates; /* of a survey; else empty */
    const char *cpu;            /* empty if unknown */
    int signal;                 /* that killed the program, or 0 */
    int exit_status;            /* or -1 if it is unknown or there is none */
    bool truncated, out_of_memory;
    uint64_t total;
    ZS_VEC(struct zs_cost_module) modules;
    ZS_VEC(struct zs_named_cost) functions;
};

/* Reads a trace, a survey or the JSON of `count --exact` through the filters of `query`. Free the
 * costs even if this fails. */
int zs_costs_load(struct zs_costs *costs, struct zs_intern *texts, const struct zs_input *input,
                  const struct zs_query *query, struct zs_error *error);
void zs_costs_free(struct zs_costs *costs);

/* For the loaders. NULL becomes empty. */
const char *zs_costs_keep(struct zs_costs *costs, const char *text);
void zs_costs_add_module(struct zs_costs *costs, const char *name, const char *build_id);
void zs_costs_add_function(struct zs_costs *costs, const char *module, const char *function,
                           uint64_t cost);
int zs_costs_load_json(struct zs_costs *costs, const struct zs_query *query,
                       struct zs_error *error);

#endif
