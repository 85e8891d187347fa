/* What a compiler or a binary optimiser wants to know of one module: the ranges of code that ran
 * with no branch taken, and the branches that were taken. */
#ifndef ZS_ANALYSIS_FEEDBACK_H
#define ZS_ANALYSIS_FEEDBACK_H

#include "analysis/recording.h"
#include "analysis/surveyed.h"

/* The end of a branch that lies in another module. */
#define ZS_OUTSIDE UINT64_MAX

/* A range, to the address of its last instruction; or a branch. */
struct zs_passage {
    uint64_t from, to, count;
    uint64_t mispredicted; /* as far as is known */
};

struct zs_passages {
    struct zs_passage *items;
    size_t count, capacity;
};

/* Ranges are not the very ones that ran, but cover each instruction, and each step to the next, as
 * often as those did. */
struct zs_feedback {
    enum zs_evidence evidence;
    const struct zs_module *module;
    struct zs_image *image;
    bool has_lines;
    struct zs_passages ranges, branches; /* by `from`, then `to` */
};

/* The module is the query's, or else the main program. It and its image belong to the recordings.
 * Free the feedback even if these fail. */
int zs_traces_feedback(const struct zs_traces *traces, const struct zs_query *query,
                       struct zs_feedback *feedback, struct zs_error *error);
/* `surveyed` was opened with ZS_PROFILE_EDGES. */
int zs_surveyed_feedback(const struct zs_surveyed *surveyed, struct zs_feedback *feedback,
                         struct zs_error *error);
void zs_feedback_free(struct zs_feedback *feedback);

#endif
