/* A top-down result, whatever its source. */
#ifndef ZS_REPORT_VIEW_TOPDOWN_H
#define ZS_REPORT_VIEW_TOPDOWN_H

#include "report/render/result.h"
#include "topdown/partition.h"

/* Begins `result` and gives every key that the partition has, `modelled_cycles` and
 * `model_error_percent` included when the evidence is modelled. The caller may add more. */
void zs_topdown_view(struct zs_result *result, const struct zs_topdown *topdown);

#endif
