/* From event counts to shares of slots, for each kind of CPU. Pure. */
#ifndef ZS_TOPDOWN_FORMULA_H
#define ZS_TOPDOWN_FORMULA_H

#include "topdown/inputs.h"
#include "topdown/partition.h"

struct zs_slot_reading {
    enum zs_slot_event input;
    uint32_t group; /* readings that were on the PMU together are adjacent and share this */
    double value;   /* scaled to the whole time */
};

/* Multiplexed groups see different moments, so each input is kept as a ratio to the event that the
 * formulas divide it by (mostly cycles), taken from its own group. A zeroed one is empty. */
struct zs_counts {
    bool has[ZS_IN_COUNT], has_ratio[ZS_IN_COUNT];
    double total[ZS_IN_COUNT];
    double above[ZS_IN_COUNT], below[ZS_IN_COUNT];
    unsigned empty_cmask; /* the cmask with which ZS_IN_EMPTY_CYCLES was counted */
};

/* Adds the readings of one stretch of time on one set of CPUs. */
void zs_counts_add(struct zs_counts *counts, const struct zs_slot_reading *readings, size_t count);
/* NAN if either event is missing or the divisor is zero. */
double zs_counts_ratio(const struct zs_counts *counts, enum zs_slot_event input);
/* Whether any input from `first` to `last` was counted. */
bool zs_counts_have_any(const struct zs_counts *counts, enum zs_slot_event first,
                        enum zs_slot_event last);

/* Fills in `slots`, which zs_slots_init() has prepared. An unknown CPU will do for Intel's events,
 * which say what they are. False if the counts give neither a bucket nor a stall. */
bool zs_counts_to_slots(const struct zs_counts *counts, const struct zs_cpu_facts *cpu,
                        struct zs_slots *slots);

#endif
