/* A top-down result from the model: the partition, then how far to trust it and where to look. */
#ifndef ZS_REPORT_VIEW_MODEL_TOPDOWN_H
#define ZS_REPORT_VIEW_MODEL_TOPDOWN_H

#include "analysis/recording.h"
#include "model/calibrate.h"
#include "model/verdict.h"
#include "report/render/result.h"

int zs_model_topdown_view(struct zs_result *result, struct zs_reader *reader,
                          const struct zs_model *model, const struct zs_calibration *calibration,
                          const struct zs_timed *timed, struct zs_error *error);

#endif
