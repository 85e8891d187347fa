/* Replays all the threads of a trace with data addresses as one history.
 *
 * An instruction ran between the stamp before it and the stamp after it, so two on different
 * threads are ordered if those intervals do not overlap. The replay keeps every such order. Within
 * an interval it places the instructions in proportion, which is a guess. */
#ifndef ZS_ANALYSIS_INTERLEAVING_H
#define ZS_ANALYSIS_INTERLEAVING_H

#include "analysis/stack_table.h"

/* Who did something, and between which two readings of the clock. */
struct zs_moment {
    uint64_t earliest, latest;
    uint32_t thread;
};

/* Whether `later`, which the replay gave later, is known to follow `earlier`. */
static inline bool zs_moments_are_ordered(const struct zs_moment *earlier,
                                          const struct zs_moment *later)
{
    return earlier->thread == later->thread || earlier->latest <= later->earliest;
}

/* Instructions with no stamp between them and the stack unchanged; or a marker; or the event of a
 * system call or a write by the kernel, at the moment of the instruction before it. */
struct zs_slice {
    struct zs_run run;
    struct zs_moment moment;
    struct zs_tracker *tracker;
};

struct zs_interleaving;

/* Of the query it uses only `notes` and `progress`. `stacks` must outlive it. */
int zs_interleaving_open(const struct zs_recording *recording, const struct zs_query *query,
                         struct zs_stack_table *stacks, struct zs_interleaving **result,
                         struct zs_error *error);
/* Returns 1 with a slice that is good until the next call, 0 at the end, or a negative status. */
int zs_interleaving_next(struct zs_interleaving *interleaving, const struct zs_slice **slice);
void zs_interleaving_close(struct zs_interleaving *interleaving);

/* Whether the trace has a clock by which its threads can be ordered. */
bool zs_recording_orders_threads(const struct zs_recording *recording);

#endif
