/* A finished capture: a trace file in memory, seen through one region. Backends may have recorded
 * code outside the region too, which is passed over whenever the trace is read. */
#ifndef ZS_API_TRACE_H
#define ZS_API_TRACE_H

#include <zenscope/trace.h>

#include "base/vec.h"
#include "trace/replay.h"

struct zs_named_region {
    char *name;
    uint64_t base, size;
};

struct zs_trace {
    struct zs_named_region region;
    struct zs_reader *reader;
    struct zs_trace_summary summary;
    ZS_VEC(struct zs_block) blocks;
    const char **texts; /* the reasons, then the explanations */
};

/* Reads the file in `fd`, which stays the caller's. */
int zs_trace_new(int fd, const struct zs_named_region *region, struct zs_trace **result,
                 struct zs_error *error);

static inline bool zs_region_has(const struct zs_named_region *region, uint64_t address)
{
    return address - region->base < region->size;
}

#endif
