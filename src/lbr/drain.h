/* Turns the records in a group's ring into evidence. */
#ifndef ZS_LBR_DRAIN_H
#define ZS_LBR_DRAIN_H

#include "lbr/group.h"

/* For a capture made with zs_lbr_group_start() and _stop(). Keeps only what spans the region. */
int zs_lbr_drain_own(struct zs_lbr_group *group, struct zs_lbr_evidence *evidence,
                     struct zs_error *error);

/* Of a thread that was stopped when the group was enabled, and is again. */
struct zs_lbr_stops {
    uint64_t start;
    uint64_t return_address; /* if it started at a function's entry, else 0 */
    uint64_t end;            /* 0 if it is gone */
};

int zs_lbr_drain_stopped(struct zs_lbr_group *group, struct zs_lbr_stops stops,
                         struct zs_lbr_evidence *evidence, struct zs_error *error);

#endif
