/* Shows where two runs part and rejoin, and the functions that only one of them ran. */
#ifndef ZS_REPORT_VIEW_DIFF_CALLS_H
#define ZS_REPORT_VIEW_DIFF_CALLS_H

#include "analysis/partings.h"
#include "report/request.h"

/* Inside a result that has begun. */
void zs_partings_show(struct zs_partings *partings, struct zs_request *request);

#endif
