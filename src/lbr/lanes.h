/* Applies the levers and chooses among the lanes, for this process and for others alike. */
#ifndef ZS_LBR_LANES_H
#define ZS_LBR_LANES_H

#include "lbr/group.h"
#include "lbr/lbr.h"

struct zs_lbr_lanes {
    struct zs_host host;
    struct zs_lbr_options options; /* rounded and clamped; a period of 0 is still to be chosen */
    bool can_snapshot;
    struct zs_lbr_snapshot snapshot;
    bool knows_skid, frozen;
};

/* Fails if the lane is closed, except that a refused snapshot only clears `can_snapshot`.
 * zs_lbr_lanes_close() may follow a failure too. */
int zs_lbr_lanes_open(struct zs_lbr_lanes *lanes, const struct zs_lbr_options *options,
                      struct zs_error *error);
void zs_lbr_lanes_close(struct zs_lbr_lanes *lanes);

/* Each opens a group for thread `tid`, or for the caller if that is 0. */
int zs_lbr_lanes_arm_snapshots(const struct zs_lbr_lanes *lanes, struct zs_lbr_group *group,
                               pid_t tid, struct zs_lbr_snapshot *snapshot,
                               const struct zs_lbr_breakpoints *breakpoints,
                               struct zs_error *error);
int zs_lbr_lanes_arm_sampling(struct zs_lbr_lanes *lanes, struct zs_lbr_group *group, pid_t tid,
                              struct zs_error *error);

#endif
