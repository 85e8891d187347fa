/* Timing variants against the first: in what order, how often, and what may be concluded. */
#ifndef ZS_MODEL_EXPERIMENT_H
#define ZS_MODEL_EXPERIMENT_H

#include <stdint.h>

#include "model/statistics.h"

#define ZS_EXPERIMENT_MAX_VARIANTS 64
/* The chance of calling any variant different when none is. */
#define ZS_EXPERIMENT_RISK 0.01

struct zs_experiment_options {
    size_t variants;
    size_t rounds; /* in each, every variant runs once; 0 for as many as it takes */
    uint64_t seed; /* of the order within each round */
    /* Returns 1 with the time of one run, 0 to end the experiment early, or a negative status. */
    int (*time)(void *context, size_t variant, double *seconds, struct zs_error *error);
    void *context;
};

struct zs_experiment {
    size_t rounds; /* that were completed */
    bool stopped;  /* by `time` */
    bool conclusive;
    struct zs_variant {
        double seconds, fastest; /* the median and the least */
        struct zs_comparison comparison;
    } variants[ZS_EXPERIMENT_MAX_VARIANTS];
};

/* ZS_ERR_STATE if it is ended before two rounds are complete. */
int zs_experiment_run(const struct zs_experiment_options *options, struct zs_experiment *experiment,
                      struct zs_error *error);

#endif
