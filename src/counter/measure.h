/* Counts a plan's events over one run of a command, or on a running process. */
#ifndef ZS_COUNTER_MEASURE_H
#define ZS_COUNTER_MEASURE_H

#include "counter/plan.h"
#include "engine/native/watch.h"

struct zs_measure_options {
    const struct zs_count_plan *plan;
    char *const *command; /* or else `pid` */
    pid_t pid;
    const char *function; /* count only inside its outermost calls; or NULL */

    /* When to stop counting an attached process. 0 or NULL means never. */
    uint64_t duration_ns;
    const volatile sig_atomic_t *stop;

    /* If `interval_ns` is not 0, gets the values of each interval, and of what is left at the end.
     */
    uint64_t interval_ns;
    void (*interval)(void *context, uint64_t start_ns, uint64_t end_ns,
                     const struct zs_counter_value *values);
    void (*started)(void *context, pid_t pid); /* may be NULL */
    void *context;
};

struct zs_measurement {
    struct zs_counter_value
        *values; /* one for each event; the caller frees it, after failure too */
    uint64_t elapsed_ns;
    bool has_status; /* a launched program has ended, with `wait_status` */
    int wait_status;
    bool may_miss_threads;
    struct zs_watch_result calls; /* of the function */
};

int zs_measure(const struct zs_measure_options *options, struct zs_measurement *measurement,
               struct zs_error *error);

/* Says, a sentence at a time, how the measurement differs from what was asked for. `is_gap` marks
 * what makes it incomplete. */
void zs_measurement_explain(const struct zs_measure_options *options,
                            const struct zs_measurement *measurement,
                            void (*say)(void *context, bool is_gap, const char *sentence),
                            void *context);

#endif
