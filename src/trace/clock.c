#include "trace/clock.h"

#include "base/util.h"

enum { TIME, MONOTONIC_NS, HAS_FAILED };

void zs_trace_clock_observe(struct zs_trace_clock *clock, const struct zs_annotation *annotation)
{
    const uint64_t *values = annotation->values;
    if (annotation->kind != ZS_ANNOTATION_CLOCK)
        return;
    if (!clock->exists)
        *clock = (struct zs_trace_clock){
            .exists = true, .first_tick = values[TIME], .first_ns = values[MONOTONIC_NS]};
    clock->end_ns = values[MONOTONIC_NS] - clock->first_ns;
    clock->has_failed |= values[HAS_FAILED] != 0;
    if (!(values[TIME] & ZS_TIME_IN_NS) && values[TIME] > clock->first_tick && !clock->has_failed)
        clock->ns_per_tick = (double)clock->end_ns / (double)(values[TIME] - clock->first_tick);
}

struct zs_trace_clock zs_trace_clock_of(const struct zs_trace_info *info)
{
    struct zs_trace_clock clock = {0};
    for (size_t i = 0; i < info->annotation_count; i++)
        zs_trace_clock_observe(&clock, &info->annotations[i]);
    return clock;
}

uint64_t zs_trace_clock_ns(const struct zs_trace_clock *clock, uint64_t time)
{
    /* Sums of times from a damaged file must not overflow. */
    const double most = 0x1p60;
    double ns = time & ZS_TIME_IN_NS
                    ? (double)(int64_t)(time - ZS_TIME_IN_NS - clock->first_ns)
                    : (double)(int64_t)(time - clock->first_tick) * clock->ns_per_tick;
    return ns > 0 ? (uint64_t)ZS_MIN(ns, most) : 0;
}
