/* The control transfers that branches took, in traces or in samples. */
#ifndef ZS_REPORT_VIEW_EDGES_H
#define ZS_REPORT_VIEW_EDGES_H

#include "analysis/profile.h"
#include "report/request.h"

/* The table, inside a result that has begun. Sorts the profile's edges by count. */
void zs_profile_show_edges(struct zs_profile *profile, const struct zs_request *request);
/* Null if none were judged. */
struct zs_value zs_misprediction_rate(uint64_t mispredicted, uint64_t judged);

#endif
