/* Writes a reconstruction into a trace: the region's instructions, the markers around its calls,
 * and the reasons for truncation. */
#ifndef ZS_LBR_OUTPUT_H
#define ZS_LBR_OUTPUT_H

#include "lbr/lbr.h"
#include "lbr/stitch.h"

struct zs_lbr_scope {
    uint64_t base, size; /* a size of 0 lists every instruction and marks no calls */
    uint64_t period;     /* 0 if the capture took no samples; decides the advice */
    uint64_t *budget;    /* counts down the instructions that may be listed; may be NULL */
};

int zs_lbr_write(const struct zs_lbr_evidence *evidence, struct zs_lbr_code *code,
                 struct zs_lbr_scope scope, const struct zs_lbr_output *output,
                 struct zs_error *error);

#endif
