/* Where two runs of one program part and rejoin, and the functions that only one of them ran. */
#ifndef ZS_ANALYSIS_PARTINGS_H
#define ZS_ANALYSIS_PARTINGS_H

#include "analysis/align.h"
#include "analysis/stack_table.h"

/* Past so many rows, those of one place are merged whatever their stacks. */
#define ZS_MOST_PARTINGS 20000

struct zs_parting_row {
    struct zs_parting first; /* of those that are alike in place, stack and kind */
    uint64_t count;
    uint32_t stack;
};

struct zs_partings {
    struct zs_common_code code;
    struct zs_stack_table stacks;
    ZS_VEC(struct zs_parting_row) rows; /* by thread, then in order of their first */
    ZS_VEC(uint32_t) only[2];           /* functions, in order of first use */

    size_t good;    /* the side of which the third trace is taken to be another run */
    uint64_t noisy; /* how many partings were dropped because those two part there too */
};

/* `traces` holds the two, and perhaps a third that shows what differs by chance. The query's
 * function takes in all that it calls. Free the partings even if this fails. */
int zs_partings_find(struct zs_partings *partings, const struct zs_traces *traces,
                     struct zs_error *error);
void zs_partings_free(struct zs_partings *partings);

static inline bool zs_parting_has_calls(const struct zs_parting *parting)
{
    return parting->sides[0].has_called || parting->sides[1].has_called;
}

/* It leads to a function that only one run has, or they never rejoin. No filter drops such a one.
 */
static inline bool zs_parting_is_decisive(const struct zs_parting *parting)
{
    return parting->sides[0].first_lone != ZS_UNKNOWN ||
           parting->sides[1].first_lone != ZS_UNKNOWN || parting->rejoin == ZS_NO_SPOT;
}

#endif
