/* Slots from this machine's counters, in one run. */
#ifndef ZS_TOPDOWN_LIVE_H
#define ZS_TOPDOWN_LIVE_H

#include "counter/measure.h"
#include "host/cpu.h"
#include "topdown/partition.h"

struct zs_live {
    struct zs_cpu cpu;
    struct zs_count_plan plan;
};

/* Chooses the events, and runs nothing. ZS_ERR_UNAVAILABLE or ZS_ERR_PERMISSION if this machine
 * cannot count them. Free `live` even then. */
int zs_live_prepare(struct zs_live *live, bool user_only, struct zs_error *error);
void zs_live_free(struct zs_live *live);

/* From a measurement of `live->plan`. */
int zs_live_slots(const struct zs_live *live, const struct zs_measure_options *options,
                  const struct zs_measurement *measurement, struct zs_slots *slots,
                  struct zs_error *error);

#endif
