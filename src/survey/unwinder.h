/* Call chains from the copies of the stack that samples carry, and whether a chain is whole. */
#ifndef ZS_SURVEY_UNWINDER_H
#define ZS_SURVEY_UNWINDER_H

#include "code/unwind.h"
#include "survey/places.h"

/* Where a sample's chain ends. */
enum zs_chain_end {
    ZS_CHAIN_ROOT,
    ZS_CHAIN_BEYOND_COPY, /* the stack was deeper than its copy */
    ZS_CHAIN_GENERATED,   /* in generated code */
    ZS_CHAIN_NO_FILE,     /* in a file that is not at hand, so it may be whole */
    ZS_CHAIN_BROKEN,
    ZS_CHAIN_END_COUNT,
};

/* Set the first fields and zero the rest. */
struct zs_unwinder {
    struct zs_places *places;
    const char *symfs; /* may be NULL */

    ZS_VEC(struct zs_unwinder_module) modules;
    struct zs_unwinder_code *cache;
    ZS_VEC(uint64_t) chain;
};

/* If the sample has a copy of the stack, replaces the user's part of its chain with what that
 * shows, until the next call. One that is whole then ends in a marker, which tells later readers
 * so. Returns an enum zs_chain_end, or a status. */
int zs_unwinder_complete(struct zs_unwinder *unwinder, const struct perf_event_attr *attr,
                         uint32_t process, struct zs_sample *sample, struct zs_error *error);
void zs_unwinder_free(struct zs_unwinder *unwinder);

/* How many chains ended in each way. */
struct zs_chain_ends {
    uint64_t counts[ZS_CHAIN_END_COUNT];
};

#define ZS_CHAIN_WARNING_SIZE 512
/* False unless so many stop short of a root that a result must say so. */
bool zs_chain_ends_warn(const struct zs_chain_ends *ends, bool were_unwound,
                        char text[ZS_CHAIN_WARNING_SIZE]);

#endif
