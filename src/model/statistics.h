/* What noisy timings show. */
#ifndef ZS_MODEL_STATISTICS_H
#define ZS_MODEL_STATISTICS_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

/* Sorts `values`, and returns the one that has `fraction` of the others below it. */
double zs_quantile(double *values, size_t count, double fraction);

#define ZS_COMPARISON_MAX_PAIRS 1000

/* In percent of the first variant's time. */
struct zs_comparison {
    double change, low, high;
    bool assumes_normal; /* too few pairs for ranks to reach that confidence, so it is Student's */
    bool differs;        /* the interval leaves out zero */
};

/* Compares two variants that were timed in `count` pairs, all above zero. `risk` is the chance that
 * the interval misses the true change. It is Wilcoxon's signed-rank interval around the
 * Hodges-Lehmann estimate, on the logarithms of the ratios: exact whenever the two runs of a pair
 * were as likely to come in either order. */
int zs_compare_pairs(const double *first, const double *second, size_t count, double risk,
                     struct zs_comparison *comparison, struct zs_error *error);

#endif
