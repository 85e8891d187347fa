/* The moments at which one thread of a trace with data addresses read the clock. */
#ifndef ZS_ANALYSIS_STAMPS_H
#define ZS_ANALYSIS_STAMPS_H

#include "analysis/recording.h"
#include "trace/clock.h"

/* The thread's first `position` instructions ran before `time`, and the others after it. A time is
 * in nanoseconds, and never 0. */
struct zs_stamp {
    uint64_t position, time;
};

struct zs_stamps {
    const struct zs_recording *recording;
    const struct zs_trace_clock *clock;
    const uint8_t *distances;
    struct zs_cursor *cursor;
    struct zs_run rest; /* of the cursor's latest run */
    bool after_syscall; /* and its event has yet to come */
    struct zs_stamp latest, due[2];
    size_t due_count, due_next;
};

/* By id: how far on in its path the next instruction with a stamp is. NULL when out of memory. */
uint8_t *zs_stamp_distances(const struct zs_recording *recording);

/* Close it even if this fails. */
int zs_stamps_open(struct zs_stamps *stamps, const struct zs_recording *recording,
                   const struct zs_trace_clock *clock, const uint8_t *distances, uint32_t thread,
                   struct zs_error *error);
/* Returns 1 with the next stamp, 0 at the end, or a negative status. Neither the position nor the
 * time ever goes back. */
int zs_stamps_next(struct zs_stamps *stamps, struct zs_stamp *stamp, struct zs_error *error);
void zs_stamps_close(struct zs_stamps *stamps);

#endif
