/* A roofline: which roof binds, how near the code is, and what could be gained. */
#ifndef ZS_REPORT_VIEW_ROOFLINE_H
#define ZS_REPORT_VIEW_ROOFLINE_H

#include "analysis/modelled_trace.h"
#include "model/flop_count.h"
#include "report/render/result.h"

/* Shows the whole, and at most `top` functions. */
int zs_roofline_view(struct zs_result *result, const struct zs_modelled_trace *trace,
                     const struct zs_flop_count *count, size_t top, struct zs_error *error);
void zs_roofline_view_without_flops(struct zs_result *result, const struct zs_reader *reader);

#endif
