/* The clock of a recording, as the tracer reads it. Times are as trace/kinds.h describes them. */
#ifndef ZS_FOLLOW_CLOCK_H
#define ZS_FOLLOW_CLOCK_H

#include "trace/writer.h"

struct zs_clock_reading {
    uint64_t time, ns;
};

struct zs_clock {
    bool trusts_tsc; /* the kernel keeps its own time by it, so it agrees across cores */
    bool reads_tsc;  /* and no traced thread has forbidden itself to read it */
    struct zs_clock_reading first;
    uint64_t stored_ns; /* of the latest reading in the trace, or 0 */
};

void zs_clock_start(struct zs_clock *clock);
uint64_t zs_clock_now(const struct zs_clock *clock);
/* The duration from `time` until now, in its unit. */
uint64_t zs_clock_since(uint64_t time);
/* How far zs_clock_now() advances in a nanosecond. */
double zs_clock_rate(const struct zs_clock *clock);

/* Stores how times relate to CLOCK_MONOTONIC. The second does it ever more seldom, for the sake of
 * a file that is cut short. */
void zs_clock_store(struct zs_clock *clock, struct zs_writer *writer);
void zs_clock_store_if_due(struct zs_clock *clock, struct zs_writer *writer);

/* Whether an event is recorded even outside the chosen function: one that wakes a waiter, or with
 * data addresses one that changes the mappings. `values` need not be aligned. */
bool zs_event_outlasts_scope(uint32_t header, const void *values);

#endif
