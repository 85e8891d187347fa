/* The machine that a modelled result rests on. */
#ifndef ZS_REPORT_VIEW_CALIBRATION_H
#define ZS_REPORT_VIEW_CALIBRATION_H

#include "model/calibrate.h"
#include "report/render/result.h"

/* The key `calibration`: every parameter for machines, and the main ones for people. */
void zs_calibration_summary(struct zs_result *result, const struct zs_calibration *calibration);
/* Begins `result`, and shows every parameter. */
void zs_calibration_view(struct zs_result *result, const struct zs_calibration *calibration);

#endif
