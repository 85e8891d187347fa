/* Turns the records in a group's ring into evidence. */
#ifndef ZS_LBR_DRAIN_H
#define ZS_LBR_DRAIN_H

#include "lbr/group.h"

/* For a capture made with zs_lbr_group_start() and _stop(). Keeps only what spans the region. */
int zs_lbr_drain_own(struct zs_lbr_group *group, const struct zs_host *host,
                     struct zs_lbr_evidence *evidence, struct zs_error *error);

/* For a thread that was stopped at `start` when the group was enabled, and is now stopped at `end`,
 * or gone if that is 0. `returned` says that a return brought it there. */
int zs_lbr_drain_stopped(struct zs_lbr_group *group, const struct zs_host *host, uint64_t start,
                         uint64_t end, bool returned, struct zs_lbr_evidence *evidence,
                         struct zs_error *error);

#endif
