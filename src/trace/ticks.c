#include "trace/ticks.h"

#include <math.h>

#include "base/util.h"

enum { TOLERANCE = 1 << 16 }; /* about 20 us of the time-stamp counter */

static double pace_to(const struct zs_tick_filter *filter, struct zs_tick tick, double slack)
{
    double time = (double)(int64_t)(tick.time - filter->anchor.time) + slack;
    return time / (double)ZS_MAX(tick.position - filter->anchor.position, 1);
}

static void set_anchor(struct zs_tick_filter *filter, struct zs_tick anchor)
{
    *filter = (struct zs_tick_filter){
        .has_anchor = true, .anchor = anchor, .least_pace = -INFINITY, .most_pace = INFINITY};
}

static bool needs_candidate(const struct zs_tick_filter *filter, struct zs_tick next)
{
    if (!filter->has_candidate || !filter->has_anchor)
        return filter->has_candidate;
    double pace = pace_to(filter, next, 0);
    return pace < filter->least_pace || pace > filter->most_pace;
}

bool zs_tick_filter_offer(struct zs_tick_filter *filter, struct zs_tick tick)
{
    bool keep = needs_candidate(filter, tick);
    if (keep)
        set_anchor(filter, filter->candidate);
    filter->has_candidate = true;
    filter->candidate = tick;
    filter->least_pace = fmax(filter->least_pace, pace_to(filter, tick, -TOLERANCE));
    filter->most_pace = fmin(filter->most_pace, pace_to(filter, tick, TOLERANCE));
    return keep;
}

bool zs_tick_filter_anchor(struct zs_tick_filter *filter, struct zs_tick start, uint64_t end)
{
    bool keep = needs_candidate(filter, start);
    set_anchor(filter, (struct zs_tick){start.position, end});
    return keep;
}
