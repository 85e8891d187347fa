/* Whether hardware counters work here, judged on a loop whose length is known. */
#ifndef ZS_COUNTER_CHECK_H
#define ZS_COUNTER_CHECK_H

#include <stddef.h>

#include "base/error.h"

#define ZS_KNOWN_LOOP_TURNS 600000
#define ZS_KNOWN_LOOP_INSTRUCTIONS (2 * ZS_KNOWN_LOOP_TURNS)

/* Some hypervisors offer a PMU that opens, runs and counts almost nothing. ZS_ERR_UNAVAILABLE if
 * this is one; ZS_OK otherwise, also when that cannot be told. */
int zs_counter_check_plausible(struct zs_error *error);

/* ZS_OK if the caller can count instructions; otherwise the gate that refuses, and the fix. */
int zs_counter_available(struct zs_error *error);
/* Holds the counts of instructions and branches to the loop's, by read() and by rdpmc. */
int zs_counter_self_test(char *detail, size_t size, struct zs_error *error);

#endif
