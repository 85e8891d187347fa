/* How much each instruction and each call cost, from traces or from samples. The views that suit
 * both kinds of evidence are written once, over this. */
#ifndef ZS_ANALYSIS_PROFILE_H
#define ZS_ANALYSIS_PROFILE_H

#include "analysis/calltree.h"
#include "analysis/program.h"

/* One instruction. Code that was rewritten has a site for each version. */
struct zs_site {
    uint64_t address;
    uint32_t module, function;
    uint64_t count;            /* executions or samples */
    uint64_t entries;          /* how often a block started here; 0 in a survey */
    uint64_t taken, not_taken; /* of a conditional branch, as far as is known */
    uint8_t length;            /* 0 if the bytes were not recorded */
    uint8_t bytes[ZS_INSN_MAX_LENGTH];
};

/* A control transfer that a branch took: a jump, a call or a return. */
struct zs_edge {
    uint64_t from, to, count;
    uint32_t from_function, to_function;
    uint64_t judged, mispredicted; /* of the samples that say whether it was predicted */
};

/* What a profile holds beyond its sites. Each costs time. */
enum zs_profile_part {
    ZS_PROFILE_TREE = 1,
    ZS_PROFILE_CALL_SITES = 2,     /* with the tree: a node for each place that makes a call */
    ZS_PROFILE_EDGES = 4,          /* and the direction of every branch */
    ZS_PROFILE_ACCESSES = 8,       /* of a survey: pages, cache lines and data sources */
    ZS_PROFILE_INLINED_CALLS = 16, /* with the tree: nodes for them, if the query has `inlines` */
    ZS_PROFILE_SHARING = 32,       /* of a survey: each thread's use of each cache line */
    ZS_PROFILE_STACK_COSTS = 64,   /* of a survey: the samples by their whole stacks */
    /* With the tree of a trace: as with call sites, but neighbouring calls of one function share a
     * node, so that it reads as the program ran. */
    ZS_PROFILE_CALL_ORDER = 128,
    /* With the tree of a survey: the functions with no samples but those of their callees. */
    ZS_PROFILE_MERE_CALLERS = 256,
    /* Less, and quicker. A trace's site may also count the instructions after it in its block, and
     * says nothing of branches. */
    ZS_PROFILE_COARSE = 512,
};

struct zs_function_cost {
    uint32_t function;
    uint64_t own;
    size_t first_site, site_count;
};

/* To fill one: set the first three members, push sites and edges in any order and with repeats, add
 * stacks to the tree if there are any, and call zs_profile_finish(). */
struct zs_profile {
    struct zs_program *program; /* borrowed */
    enum zs_evidence evidence;
    const char *unit; /* "instructions" or "samples" */

    ZS_VEC(struct zs_site) sites; /* by function, then address */
    ZS_VEC(struct zs_edge) edges; /* by source, then target; one is kept if either end is */
    struct zs_calltree tree;
    bool has_tree, ranks_mere_callers;

    ZS_VEC(struct zs_function_cost) functions; /* costliest first */
    uint64_t total;                            /* of the sites that passed the filters */
    bool selects_inlines; /* --function may have kept only parts of a function */
    bool selects_sources; /* and so may --source */
};

/* Names each site's function, applies --module and --function, merges repeats and ranks. With
 * --callees, whoever fills the profile applies --function. */
int zs_profile_finish(struct zs_profile *profile, const struct zs_query *query,
                      struct zs_error *error);
/* Merges the repeats so far, to save memory. Every site must have its function. */
void zs_profile_merge(struct zs_profile *profile);
/* The same for the sites from this index on, among themselves. */
void zs_profile_merge_sites_from(struct zs_profile *profile, size_t first);
void zs_profile_free(struct zs_profile *profile);

/* The first site at or after an address of a function, or NULL. */
const struct zs_site *zs_profile_site_at(const struct zs_profile *profile, uint32_t function,
                                         uint64_t address);
/* `count` as a percentage of the total. */
double zs_profile_share(const struct zs_profile *profile, uint64_t count);

#endif
