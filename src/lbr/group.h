/* The perf events of one capture, and their ring.
 *
 * The leader counts taken branches and keeps the branch stack running. Its members count far
 * transfers, all branches and conditional ones, because interrupts are counted as taken branches
 * too and only the differences give the program's own.
 *
 * Either the leader samples, or breakpoints that carry the snapshot program join it. Never both: an
 * overflow would freeze the stack that a snapshot reads, and throttling would stop the breakpoints.
 */
#ifndef ZS_LBR_GROUP_H
#define ZS_LBR_GROUP_H

#include "lbr/exits.h"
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
    ZS_LBR_MEMBERS = ZS_LBR_FIRST_BREAKPOINT + ZS_LBR_DEBUG_REGISTERS
};

/* A breakpoint switches itself off after this many hits, so a loop through it stays fast. */
#define ZS_LBR_BREAKPOINT_HITS (ZS_LBR_SNAPSHOT_SLOTS / ZS_LBR_DEBUG_REGISTERS)
/* The kernel never loads a counter with fewer events. */
#define ZS_LBR_LEAST_PERIOD 2

/* The return from each interrupt takes one slot. */
static inline uint64_t zs_lbr_longest_period(unsigned depth)
{
    return depth > ZS_LBR_LEAST_PERIOD ? depth - 1 : ZS_LBR_LEAST_PERIOD;
}

struct zs_lbr_group_options {
    pid_t tid; /* 0 for the caller */
    uint64_t data_size;
    bool branch_filter;

    uint64_t period; /* 0 for no interrupts */
    bool frozen;     /* the stack stops at each overflow */

    struct zs_lbr_snapshot *snapshot; /* NULL for none */
    struct zs_lbr_breakpoints breakpoints;
};

struct zs_lbr_group {
    struct zs_lbr_group_options options; /* `branch_filter` is cleared if the kernel refused it */
    unsigned depth;
    struct perf_event_attr sample_attr; /* of the events that write samples */
    int fds[ZS_LBR_MEMBERS];
    size_t fd_count;
    uint64_t first_hit;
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
 * routine too short to be interrupted lies between two anchors. For snapshots, starting fills the
 * stack, so that a slot without a fresh entry stands out. */
void zs_lbr_group_start(struct zs_lbr_group *group);
void zs_lbr_group_stop(struct zs_lbr_group *group);

/* The bare switches, from any thread. */
void zs_lbr_group_enable(struct zs_lbr_group *group);
void zs_lbr_group_disable(struct zs_lbr_group *group);

/* How many bytes the kernel has written to the ring. */
ZS_LBR_UNCHECKED static inline __attribute__((always_inline)) uint64_t
zs_lbr_group_head(const struct zs_lbr_group *group)
{
    return __atomic_load_n(&group->ring.page->data_head, __ATOMIC_RELAXED);
}

/* False if the group lost its counters. */
bool zs_lbr_group_read(const struct zs_lbr_group *group, uint64_t counts[ZS_LBR_MEMBERS]);

/* ZS_OK if a snapshot of the caller's branch stack comes back, or else the gate. It also leaves
 * entries in the kernel's buffer that no routine could pass off as its own. */
int zs_lbr_group_try_snapshot(struct zs_lbr_snapshot *snapshot, const struct zs_host *host,
                              struct zs_error *error);

#endif
