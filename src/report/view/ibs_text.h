/* IBS registers as text, with the labels and field names of `perf report -D`. */
#ifndef ZS_REPORT_VIEW_IBS_TEXT_H
#define ZS_REPORT_VIEW_IBS_TEXT_H

#include "report/render/sink.h"
#include "survey/ibs.h"

/* One line for each register that is valid. */
void zs_ibs_write(struct zs_sink *sink, const struct zs_ibs_sample *ibs);

#endif
