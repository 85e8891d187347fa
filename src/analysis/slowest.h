/* Ranks the calls of the chosen function by time, and finds where each lost it. */
#ifndef ZS_ANALYSIS_SLOWEST_H
#define ZS_ANALYSIS_SLOWEST_H

#include "analysis/stack_table.h"
#include "analysis/timed_calls.h"

/* The stack and activity in which a call spent most beyond a call of median length. */
struct zs_cause {
    uint64_t ns; /* how much more; 0 if it spent no more anywhere */
    uint32_t stack;
    enum zs_activity activity;
    uint32_t syscall;
};

struct zs_slow_call {
    const struct zs_timed_call *call;
    struct zs_cause cause;
};

struct zs_slowest {
    struct zs_timed_calls calls;
    /* Those that the query keeps, longest first by zs_timed_call_own_ns(). */
    ZS_VEC(struct zs_slow_call) ranked;
    ZS_VEC(uint64_t) lengths; /* of all calls that are not partial, by that measure, rising */
    struct zs_stack_table stacks;
};

/* Finds the causes of the first `rows` only. Free it even if this fails. */
int zs_slowest_find(struct zs_slowest *slowest, const struct zs_recording *recording,
                    const struct zs_query *query, size_t rows, struct zs_error *error);
void zs_slowest_free(struct zs_slowest *slowest);

/* The least length that `percent` of the calls do not exceed. There must be a length. */
uint64_t zs_slowest_percentile(const struct zs_slowest *slowest, double percent);

#endif
