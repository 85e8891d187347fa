/* The surveys of a request, read and bound to a program, and the views that only they have. */
#ifndef ZS_ANALYSIS_SURVEYED_H
#define ZS_ANALYSIS_SURVEYED_H

#include "analysis/binder.h"
#include "report/view/survey.h"
#include "survey/aggregator.h"

/* One branch instruction. */
struct zs_branch_cost {
    struct zs_binding at;
    uint64_t taken, not_taken, judged, mispredicted;
};

struct zs_branch_costs {
    ZS_VEC(struct zs_branch_cost) all;
};

struct zs_surveyed {
    const struct zs_request *request;
    struct zs_profile *profile;
    struct zs_aggregator aggregator;
    struct zs_binder binder;
    struct zs_meta machine; /* of the first file */
    struct zs_survey_facts facts;
    uint64_t samples; /* that passed every filter */
    uint64_t file_bytes;
    ZS_VEC(uint32_t) stack;
};

/* `parts` are enum zs_aggregator_part. Close it even if this fails. */
int zs_surveyed_open(struct zs_surveyed *surveyed, const struct zs_request *request, unsigned parts,
                     struct zs_profile *profile, struct zs_error *error);
void zs_surveyed_close(struct zs_surveyed *surveyed);

static inline const struct zs_binding *zs_surveyed_at(const struct zs_surveyed *surveyed,
                                                      uint32_t location)
{
    return &surveyed->binder.bindings.items[location];
}

static inline bool zs_surveyed_keeps(const struct zs_surveyed *surveyed,
                                     const struct zs_binding *at)
{
    return zs_program_keeps(surveyed->profile->program, surveyed->request, at->function,
                            at->address);
}

/* A pid, a tid or a CPU, which a sample may lack. */
static inline struct zs_value zs_sampled_id(uint32_t id)
{
    return id == ZS_SAMPLE_UNKNOWN ? zs_null() : zs_integer(id);
}

/* By module and address. The caller frees the list. */
bool zs_surveyed_list_branches(const struct zs_surveyed *surveyed,
                               struct zs_branch_costs *branches);

/* Notes what every report on these samples must say: skew, loss and throttling. */
void zs_aggregator_note_doubts(const struct zs_aggregator *aggregator, struct zs_result *result);

/* Puts the file's name before the message of an error that has just been set. */
int zs_surveyed_blame(const struct zs_input *input, int status, struct zs_error *error);

typedef int zs_survey_view(const struct zs_surveyed *surveyed, struct zs_error *error);
zs_survey_view zs_survey_view_edges, zs_survey_view_branches, zs_survey_view_memory;

#endif
