/* The perf events of one capture, and their ring.
 *
 * The leader counts taken branches and keeps the branch stack running. Its members count far
 * transfers and all branches, because interrupts are counted as taken branches too and only the
 * differences give the program's own. A count of conditional branches tells one that the kernel
 * deleted from a jump that the filter left out. Breakpoints that carry the snapshot program may
 * join it. */
#ifndef ZS_LBR_GROUP_H
#define ZS_LBR_GROUP_H

#include "lbr/snapshot.h"
#include "perf/ring.h"

/* In the order in which the group reports them. */
enum zs_lbr_member {
    ZS_LBR_TAKEN,
    ZS_LBR_FAR,
    ZS_LBR_BRANCHES,
    ZS_LBR_CONDITIONAL,
    ZS_LBR_SWITCHES, /* this and the rest, only with snapshots */
    ZS_LBR_FIRST_BREAKPOINT,
    ZS_LBR_MEMBERS = ZS_LBR_FIRST_BREAKPOINT + 2
};

/* A breakpoint switches itself off after this many hits, so a loop through it stays fast. */
#define ZS_LBR_BREAKPOINT_HITS (ZS_LBR_SNAPSHOT_SLOTS / 2)

/* Where to take snapshots. */
struct zs_lbr_snapshots {
    struct zs_lbr_snapshot *program; /* NULL for none */
    uint64_t entry;                  /* may be 0 */
    uint64_t exit;
    uint64_t return_slot; /* if not 0, `exit` is a return address kept here, so watch this */
};

struct zs_lbr_group_options {
    pid_t tid;       /* 0 for the caller */
    uint64_t period; /* 0 for no interrupts */
    uint64_t data_size;
    bool branch_filter;
    struct zs_lbr_snapshots snapshots;
};

struct zs_lbr_group {
    struct zs_lbr_group_options options; /* `branch_filter` is cleared if the kernel refused it */
    struct perf_event_attr sample_attr, breakpoint_attr;
    int fds[ZS_LBR_MEMBERS];
    size_t fd_count;
    uint64_t leader_id, first_hit;
    struct zs_ring ring;
    /* Records before the first position precede the region, and those from the second follow it. */
    uint64_t start_position, stop_position;
};

/* The group starts disabled. After a failure nothing is left open. */
int zs_lbr_group_open(struct zs_lbr_group *group, const struct zs_host *host,
                      const struct zs_lbr_group_options *options, struct zs_error *error);
/* A forked child has the descriptors but not the ring, and must say so. Safe on a zeroed group. */
void zs_lbr_group_close(struct zs_lbr_group *group, bool in_child);

/* On the traced thread. When sampling, each takes branches until a sample lands, so that even a
 * routine too short to be interrupted lies between two anchors. */
void zs_lbr_group_start(struct zs_lbr_group *group);
void zs_lbr_group_stop(struct zs_lbr_group *group);

/* For a stopped thread of another process. */
void zs_lbr_group_enable(struct zs_lbr_group *group);
/* False if the group lost its counters. */
bool zs_lbr_group_read(const struct zs_lbr_group *group, uint64_t counts[ZS_LBR_MEMBERS]);

/* ZS_OK if a snapshot of the caller's branch stack comes back, or else the gate. */
int zs_lbr_group_try_snapshot(struct zs_lbr_snapshot *snapshot, const struct zs_host *host,
                              struct zs_error *error);

#endif
