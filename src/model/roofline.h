/* Roofs: the least time in which one core could do some code's arithmetic, and in which each level
 * of memory could move its bytes. The longest of those times binds. Pure. */
#ifndef ZS_MODEL_ROOFLINE_H
#define ZS_MODEL_ROOFLINE_H

#include "model/flop_count.h"
#include "model/model.h"

/* Those of memory come first, as in enum zs_level. */
enum { ZS_ROOF_COMPUTE = ZS_LEVELS, ZS_ROOFS };

/* "l1", "l2", "l3", "dram" or "compute". */
const char *zs_roof_name(unsigned roof);

struct zs_core {
    const struct zs_machine *machine;
    enum zs_vector_width widest;
    double hertz; /* while the code ran */
};

/* Cycles for which each kind of unit is busy. */
struct zs_unit_cycles {
    double add, multiply, divide;
    double arithmetic; /* of adders and multipliers together, which some cores share */
    double load, store;
};

/* What some code did. Starts zeroed. */
struct zs_work {
    uint64_t instructions, arithmetic_instructions;
    uint64_t flops, flops_by[ZS_PRECISIONS][ZS_VECTOR_WIDTHS];
    double bytes; /* that its loads and stores name */
    struct zs_unit_cycles as_built, vectorised;
    struct zs_model_counts counts;
};

void zs_work_add(struct zs_work *work, const struct zs_core *core, const struct zs_flop_site *exact,
                 const struct zs_model_site *modelled);

/* Whether so few of its instructions do arithmetic that vectorising them can gain nothing. */
#define ZS_SCANT_PERCENT 1
static inline bool zs_work_is_scant(const struct zs_work *work)
{
    return 100 * work->arithmetic_instructions < ZS_SCANT_PERCENT * work->instructions;
}

/* A figure that would divide by zero is not finite. */
struct zs_roofline {
    double seconds, gflops;
    double bytes[ZS_LEVELS];      /* between that level and the one before it, both ways */
    double intensity[ZS_LEVELS];  /* operations per byte */
    double gigabytes[ZS_LEVELS];  /* the most per second, for this code's reads and writes */
    double roofs[ZS_ROOFS];       /* the most GFLOP/s that each allows */
    unsigned bound, memory_bound; /* the lowest roof, and the lowest of memory */
    double percent_of_roof;
    double peak_gflops; /* of the widest fused multiply-adds, in the code's main precision */
    double vector_gain, locality_gain; /* at most so many times as fast */
};

/* `seconds_per_slot` turns the model's slots into time. */
struct zs_roofline zs_roofline_of(const struct zs_work *work, const struct zs_core *core,
                                  double seconds_per_slot);

#endif
