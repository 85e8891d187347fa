/* The part of a modelled top-down that names the cache lines that threads shared. */
#ifndef ZS_REPORT_VIEW_MODEL_SHARING_H
#define ZS_REPORT_VIEW_MODEL_SHARING_H

#include "analysis/modelled_trace.h"
#include "report/render/result.h"

/* People see it only if the sharing matters. */
void zs_model_sharing_view(struct zs_result *result, struct zs_modelled_trace *trace);

#endif
