/* A roofline: which roof binds, how near the code is, and what could be gained. */
#ifndef ZS_REPORT_VIEW_ROOFLINE_H
#define ZS_REPORT_VIEW_ROOFLINE_H

#include "model/calibrate.h"
#include "model/flop_count.h"
#include "model/verdict.h"
#include "report/render/result.h"

struct zs_roofline_evidence {
    struct zs_reader *reader;
    const struct zs_flop_count *count;
    const struct zs_model *model;
    const struct zs_calibration *calibration;
    const struct zs_timed *timed;
};

/* Shows the whole, and at most `top` functions. */
int zs_roofline_view(struct zs_result *result, const struct zs_roofline_evidence *evidence,
                     size_t top, struct zs_error *error);
void zs_roofline_view_without_flops(struct zs_result *result, const struct zs_reader *reader);

#endif
