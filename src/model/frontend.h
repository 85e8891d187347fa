/* When each instruction is ready for dispatch: prediction, the op cache, fetching and decoding. */
#ifndef ZS_MODEL_FRONTEND_H
#define ZS_MODEL_FRONTEND_H

#include "model/hierarchy.h"
#include "model/predictor.h"
#include "model/step.h"

struct zs_frontend {
    const struct zs_machine *machine;
    struct zs_hierarchy *hierarchy;
    struct zs_predictor predictor;
    struct zs_cache op_cache;

    /* The op cache holds groups of ops. One ends at a taken branch, a line's end, or when full. */
    uint64_t line;
    unsigned group_size, group_room;
    bool decoding, redirected;
    bool paired; /* the latest taken branch went in the same cycle as the next */

    double time;      /* when the latest instruction was delivered */
    double earliest;  /* when the next group can start */
    double predicted; /* when the predictor, which runs ahead, has followed the latest branch */
    double line_start;
    double stalled; /* cycles of `time` that are due to misses, and not yet charged to a slot */
};

/* `frontend` starts zeroed, and is freed even if this fails for lack of memory. */
bool zs_frontend_init(struct zs_frontend *frontend, const struct zs_machine *machine,
                      struct zs_hierarchy *hierarchy);
void zs_frontend_free(struct zs_frontend *frontend);

/* Returns when the instruction is delivered. `now` is the time that dispatch has reached. */
double zs_frontend_deliver(struct zs_frontend *frontend, const struct zs_step *step, double now);
/* Follows delivery, for a branch. Returns whether it was mispredicted. */
bool zs_frontend_follow(struct zs_frontend *frontend, const struct zs_step *step);
/* The right path's first instruction can be delivered at `time`. */
void zs_frontend_restart(struct zs_frontend *frontend, double time);

/* Updates what is cached and predicted, and takes no time. */
void zs_frontend_warm(struct zs_frontend *frontend, const struct zs_step *step);

#endif
