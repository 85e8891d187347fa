/* Replays all the threads of a trace with data addresses as one history.
 *
 * An instruction ran between the stamp before it and the stamp after it, so two on different
 * threads are ordered if those intervals do not overlap. The replay keeps every such order. Within
 * an interval it places the instructions in proportion, which is a guess. */
#ifndef ZS_ANALYSIS_INTERLEAVING_H
#define ZS_ANALYSIS_INTERLEAVING_H

#include "analysis/stacks.h"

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
    uint32_t space;
    const struct zs_cursor *cursor;
};

enum zs_frame_change { ZS_FRAME_ENTERED, ZS_FRAME_LEFT, ZS_FRAMES_ENDED };

/* Hears how a thread's stack changes between two of its slices. At its end `frame` is NULL. */
struct zs_frame_listener {
    void (*hear)(void *context, uint32_t thread, enum zs_frame_change change,
                 const struct zs_frame *frame);
    void *context;
};

struct zs_interleaving;

/* Only opening and closing use the program or notes, so another thread may do the rest. */
int zs_interleaving_open(const struct zs_recording *recording, struct zs_notes *notes,
                         struct zs_frame_listener listener, struct zs_interleaving **result,
                         struct zs_error *error);
/* Returns 1 with a slice that is good until the next call, 0 at the end, or a negative status. */
int zs_interleaving_next(struct zs_interleaving *interleaving, const struct zs_slice **slice);
void zs_interleaving_close(struct zs_interleaving *interleaving);

/* Whether the trace has a clock by which its threads can be ordered. */
bool zs_recording_orders_threads(const struct zs_recording *recording);

#endif
