/* Calls as slices of a thread's instructions or, if the query weighs by time, of its time. Then its
 * system calls, preemptions and pauses are slices too.
 *
 * No viewer can hold a slice for each of a billion calls, so only the longest are kept. A caller
 * lasts at least as long as its callees, so those still nest. */
#ifndef ZS_ANALYSIS_TIMELINE_H
#define ZS_ANALYSIS_TIMELINE_H

#include "analysis/timekeeper.h"

#define ZS_TIMELINE_MAX_DEPTH 250 /* older Perfetto versions drop slices from a depth of 255 */

struct zs_timeline_slice {
    uint64_t start, length;
    uint32_t recording, thread;
    uint32_t what;    /* the function of a call; the number of a system call */
    uint8_t activity; /* enum zs_activity; ZS_COMPUTING for a call */
    uint8_t depth;
    uint8_t leaving; /* enum zs_leaving */
};

struct zs_timeline {
    ZS_VEC(struct zs_timeline_slice) slices; /* by recording, thread and start, outermost first */
    uint64_t shortest; /* 0 unless some were left out, which were no longer than this */
};

/* Keeps up to `limit` slices, and notes what it leaves out. Free it even if this fails. */
int zs_timeline_build(struct zs_timeline *timeline, const struct zs_traces *traces,
                      const struct zs_query *query, size_t limit, struct zs_error *error);
void zs_timeline_free(struct zs_timeline *timeline);

#endif
