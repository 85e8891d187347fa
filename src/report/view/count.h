/* What `count` shows of perf_event counters. */
#ifndef ZS_REPORT_VIEW_COUNT_H
#define ZS_REPORT_VIEW_COUNT_H

#include "counter/measure.h"
#include "report/render/result.h"

/* Set the first two members and zero the rest. */
struct zs_count_view {
    struct zs_result *result;
    const struct zs_measure_options *options;
    bool has_begun;
};

/* Shows one interval at once. */
void zs_count_view_interval(struct zs_count_view *view, uint64_t start_ns, uint64_t end_ns,
                            const struct zs_counter_value *values);
/* Comes last. */
void zs_count_view_totals(struct zs_count_view *view, const struct zs_measurement *measurement);

#endif
