/* The views of traces that come from the model: cache misses and mispredictions, by source line. */
#ifndef ZS_REPORT_VIEW_MODEL_H
#define ZS_REPORT_VIEW_MODEL_H

#include "analysis/recording.h"

int zs_view_memory(const struct zs_traces *traces, struct zs_request *request,
                   struct zs_error *error);
int zs_view_branches(const struct zs_traces *traces, struct zs_request *request,
                     struct zs_error *error);

#endif
