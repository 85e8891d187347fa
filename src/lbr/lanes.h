/* Applies the levers and chooses among the lanes, for this process and for others alike. */
#ifndef ZS_LBR_LANES_H
#define ZS_LBR_LANES_H

#include "lbr/group.h"
#include "lbr/lbr.h"

struct zs_lbr_lanes {
    struct zs_host host;
    struct zs_lbr_options options; /* with the defaults filled in, rounded and clamped */
    bool can_snapshot;
    struct zs_lbr_snapshot snapshot;
};

/* Fails if the lane is closed, except that a refused snapshot only clears `can_snapshot`.
 * zs_lbr_lanes_close() may follow a failure too. */
int zs_lbr_lanes_open(struct zs_lbr_lanes *lanes, const struct zs_lbr_options *options,
                      struct zs_error *error);
void zs_lbr_lanes_close(struct zs_lbr_lanes *lanes);

/* Opens a group with these snapshots if they can be armed, and otherwise one that samples. */
int zs_lbr_lanes_arm(const struct zs_lbr_lanes *lanes, struct zs_lbr_group *group, pid_t tid,
                     struct zs_lbr_snapshots snapshots, struct zs_error *error);

/* The lane that an armed group amounts to. */
static inline enum zs_lbr_lane zs_lbr_lane_of(const struct zs_lbr_group *group)
{
    return group->options.period ? ZS_LBR_SAMPLED : ZS_LBR_SNAPSHOT;
}

#endif
