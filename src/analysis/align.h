/* Reads one thread of two runs side by side, and finds where they part and where they rejoin. Time
 * is linear in the runs, and memory does not grow with them. */
#ifndef ZS_ANALYSIS_ALIGN_H
#define ZS_ANALYSIS_ALIGN_H

#include "analysis/flow_order.h"
#include "analysis/story.h"

/* What one run did while the two were apart. */
struct zs_way {
    uint64_t position, instructions;
    uint32_t first_spot; /* or ZS_NO_SPOT if the thread had ended */
    uint32_t first_call; /* a function, or ZS_UNKNOWN if it made none */
    uint32_t first_lone; /* the first function that only this run has, or ZS_UNKNOWN */
    bool has_called;
};

struct zs_parting {
    uint32_t thread;
    uint32_t spot;   /* the last that both ran, or ZS_NO_SPOT */
    uint32_t rejoin; /* the next that both run, ZS_BETWEEN_CALLS, or ZS_NO_SPOT for never */
    bool lost_step;  /* an interpreter could not be brought back into step within the lookahead */
    struct zs_way sides[2];
};

struct zs_aligned_frame {
    uint32_t function;
    uint32_t last; /* the spot that ran last in it */
    uint64_t hash; /* of the stack up to here */
};

struct zs_alignment {
    const struct zs_flow_order *order;
    const bool *is_lone; /* by function */
    /* `frames[1]` to `frames[depth]` are the stack at which they parted, outermost first. */
    int (*visit)(void *context, const struct zs_parting *parting,
                 const struct zs_aligned_frame *frames, size_t depth);
    void *context;
    struct zs_progress progress;
};

int zs_align(const struct zs_alignment *alignment, struct zs_story *first, struct zs_story *second,
             uint32_t thread, struct zs_error *error);

#endif
