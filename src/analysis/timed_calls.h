/* The outermost calls of the chosen function, with their times. That function is the query's, or
 * else the one that the trace was limited to. */
#ifndef ZS_ANALYSIS_TIMED_CALLS_H
#define ZS_ANALYSIS_TIMED_CALLS_H

#include "analysis/timekeeper.h"

struct zs_timed_call {
    uint64_t number; /* in order of start */
    uint64_t start, wall_ns;
    uint64_t ns[ZS_ACTIVITIES]; /* they add up to wall_ns */
    uint64_t instructions;
    uint32_t thread; /* on which it began */
    bool is_partial; /* the trace lacks its beginning or its end */
};

/* A call runs in one piece, unless its goroutine or coroutine is suspended meanwhile. */
struct zs_call_piece {
    struct zs_thread_range range;
    size_t call;           /* an index */
    uint64_t suspended_ns; /* until the call's next piece */
};

struct zs_timed_calls {
    const char *function;
    ZS_VEC(struct zs_timed_call) all;    /* in order of start */
    ZS_VEC(struct zs_call_piece) pieces; /* by thread, then position */
    /* If the trace kept only the slow ones, the values of its annotations; else NULL. */
    const uint64_t *fast_calls, *call_times;
};

/* What is left of a call's time without the tracer's pauses. */
static inline uint64_t zs_timed_call_own_ns(const struct zs_timed_call *call)
{
    return call->wall_ns - call->ns[ZS_PAUSED];
}

/* Lists every call, whatever else the query keeps. `purpose` is for messages. Free the calls even
 * if this fails. */
int zs_timed_calls_find(struct zs_timed_calls *calls, const struct zs_recording *recording,
                        const struct zs_query *query, const char *purpose, struct zs_error *error);
void zs_timed_calls_free(struct zs_timed_calls *calls);

/* Narrows the recording to the query's call. */
int zs_recording_choose_call(struct zs_recording *recording, const struct zs_query *query,
                             struct zs_error *error);

#endif
