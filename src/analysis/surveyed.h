/* The surveys of a query, read and bound to a program. */
#ifndef ZS_ANALYSIS_SURVEYED_H
#define ZS_ANALYSIS_SURVEYED_H

#include <zenscope/survey.h>

#include "analysis/binder.h"
#include "analysis/inline_chains.h"
#include "analysis/profile.h"
#include "analysis/sampled_lines.h"
#include "analysis/stack_costs.h"
#include "survey/aggregator.h"

/* One branch instruction. */
struct zs_branch_cost {
    struct zs_binding at;
    uint64_t taken, not_taken, judged, mispredicted;
};

struct zs_branch_costs {
    ZS_VEC(struct zs_branch_cost) all;
};

/* What decides whether two surveys can be compared. */
struct zs_survey_facts {
    char events[256]; /* the names of those that were counted */
    char rates[128];  /* how often each was sampled, such as "4000 Hz" */
    char cpu[64];     /* empty if the recording does not say */
    bool truncated;
};

struct zs_surveyed {
    const struct zs_query *query;
    unsigned parts;
    struct zs_profile *profile; /* owned, as is its program */
    struct zs_aggregator aggregator;
    struct zs_binder binder;
    struct zs_meta machine; /* of the first file */
    struct zs_survey_facts facts;
    uint64_t samples; /* that passed every filter */
    uint64_t file_bytes;
    struct zs_sampled_lines lines;     /* with ZS_PROFILE_SHARING */
    struct zs_stack_costs stack_costs; /* with ZS_PROFILE_STACK_COSTS */
    ZS_VEC(struct zs_call_node) stack;
    uint64_t call_site; /* an address in the instruction that calls from the top of that */
    struct zs_inline_chains inlined;
};

/* Fills `profile` with the enum zs_profile_part in `parts`. Close it even if this fails. */
int zs_surveyed_open(struct zs_surveyed *surveyed, const struct zs_query *query, unsigned parts,
                     struct zs_error *error);
/* Finishes the profile, and fails if no sample passes the filters. Edges and branches need none to:
 * a branch stack tells of code in which no sample fell. */
int zs_surveyed_finish(const struct zs_surveyed *surveyed, struct zs_error *error);
void zs_surveyed_close(struct zs_surveyed *surveyed);

static inline const struct zs_binding *zs_surveyed_at(const struct zs_surveyed *surveyed,
                                                      uint32_t location)
{
    return &surveyed->binder.bindings.items[location];
}

static inline bool zs_surveyed_keeps(const struct zs_surveyed *surveyed,
                                     const struct zs_binding *at)
{
    return zs_program_keeps(surveyed->profile->program, surveyed->query, at->function, at->address);
}

/* False too if the code cannot be read. */
bool zs_surveyed_is_conditional(const struct zs_surveyed *surveyed, const struct zs_binding *at);

/* By module and address. The caller frees the list. */
bool zs_surveyed_list_branches(const struct zs_surveyed *surveyed,
                               struct zs_branch_costs *branches);

/* To the profile. False when out of memory. */
bool zs_surveyed_add_edges(const struct zs_surveyed *surveyed);

/* Notes what every report on these samples must say: skew, loss and throttling. */
void zs_survey_note_losses(const struct zs_survey_totals *totals, struct zs_notes *notes);
void zs_aggregator_note_doubts(const struct zs_aggregator *aggregator, struct zs_notes *notes);

/* Puts the file's name before the message of an error that has just been set. */
int zs_surveyed_blame(const struct zs_input *input, int status, struct zs_error *error);

#endif
