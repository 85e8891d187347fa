/* The exact floating-point operations of a trace, and its accesses, for each of its instructions.
 */
#ifndef ZS_MODEL_FLOP_COUNT_H
#define ZS_MODEL_FLOP_COUNT_H

#include "code/flops.h"
#include "trace/reader.h"

struct zs_flop_site {
    struct zs_flops each;
    uint64_t ran, flops; /* the second leaves out the lanes that a mask turned off */

    /* Its accesses, each time that it runs. They mean nothing if it `varies`, as a `rep` does. */
    uint32_t bytes;
    uint8_t reads, writes;
    bool varies;
};

struct zs_flop_count {
    struct zs_flop_site *sites; /* by the trace's ids */
    uint64_t flops;
};

/* The trace must hold data addresses, which is when it holds masks. Free `count` even if this
 * fails. */
int zs_flop_count_take(const struct zs_reader *reader, struct zs_progress progress,
                       struct zs_flop_count *count, struct zs_error *error);
void zs_flop_count_free(struct zs_flop_count *count);

#endif
