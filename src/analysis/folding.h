/* Finds the loops in a list of steps. */
#ifndef ZS_ANALYSIS_FOLDING_H
#define ZS_ANALYSIS_FOLDING_H

#include <stddef.h>
#include <stdint.h>

#define ZS_LONGEST_PERIOD 32

/* The `period` steps that end at some place, and how many times in a row they came there. */
struct zs_fold {
    size_t period, repeats;
};

/* The repetition that covers most of the end of `steps`, or one step once. `count` is not 0. */
struct zs_fold zs_fold_end(const uint64_t *steps, size_t count);

#endif
