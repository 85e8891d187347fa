/* A top-down result from the model: the partition, then how far to trust it and where to look. */
#ifndef ZS_REPORT_VIEW_MODEL_TOPDOWN_H
#define ZS_REPORT_VIEW_MODEL_TOPDOWN_H

#include "analysis/modelled_trace.h"
#include "report/render/result.h"

int zs_model_topdown_view(struct zs_result *result, struct zs_modelled_trace *trace,
                          struct zs_error *error);

#endif
