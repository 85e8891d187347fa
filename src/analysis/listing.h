/* A profile by source line, and a function instruction by instruction. */
#ifndef ZS_ANALYSIS_LISTING_H
#define ZS_ANALYSIS_LISTING_H

#include "analysis/profile.h"
#include "code/disasm.h"

/* One line, as compiled into one function. Code with no line has one entry a function. */
struct zs_line_cost {
    struct zs_source_frame frame; /* the innermost */
    uint32_t function;            /* the real one that holds the code */
    bool inlined;
    uint64_t count; /* summed over its instructions */
};

/* For zs_vec_merge(). */
void zs_line_cost_absorb(void *kept, const void *other);

struct zs_lines {
    ZS_VEC(struct zs_line_cost) all; /* costliest first; the caller frees it */
};

int zs_lines_build(const struct zs_profile *profile, struct zs_lines *lines,
                   struct zs_error *error);

struct zs_listing_row {
    struct zs_site site; /* with a count of 0 for an instruction that was not seen to run */
    uint64_t target;     /* of a direct branch or a RIP-relative operand, or 0 */
    uint8_t flow;        /* enum zs_flow */
    bool inlined;
    struct zs_source_frame frame; /* the innermost */
    const char *callee;           /* the other function that a direct branch leads to, or NULL */
    char text[ZS_DISASM_SIZE];    /* empty if neither the recording nor the file has the bytes */
};

struct zs_listing {
    ZS_VEC(struct zs_listing_row) rows; /* by address; the caller frees it */
};

/* The whole function if its file is at hand, and otherwise what was seen to run. */
int zs_listing_build(const struct zs_profile *profile, const struct zs_function_cost *function,
                     struct zs_listing *listing, struct zs_error *error);

#endif
