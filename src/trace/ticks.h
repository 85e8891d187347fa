/* Chooses which of a chunk's ticks to keep: as few as let a reader place every other one, to within
 * some microseconds, in proportion to the instructions between those that are kept. */
#ifndef ZS_TRACE_TICKS_H
#define ZS_TRACE_TICKS_H

#include <stdbool.h>
#include <stdint.h>

struct zs_tick {
    uint64_t position, time;
};

/* Zero it for each chunk. */
struct zs_tick_filter {
    bool has_anchor, has_candidate;
    struct zs_tick anchor, candidate;
    double least_pace, most_pace; /* of a line from the anchor that passes near each tick since */
};

/* Both take the next time in order, and return whether the tick before it must be kept. The last
 * tick of all must be. The first is for a tick, and the second for a time that is kept anyway and
 * lasts until `end`. */
bool zs_tick_filter_offer(struct zs_tick_filter *filter, struct zs_tick tick);
bool zs_tick_filter_anchor(struct zs_tick_filter *filter, struct zs_tick start, uint64_t end);

#endif
