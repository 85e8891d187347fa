/* Results for other programs: a browser, genhtml, KCachegrind, Perfetto and flame graph tools. Each
 * function begins the request's result and fills it. */
#ifndef ZS_REPORT_EXPORT_EXPORT_H
#define ZS_REPORT_EXPORT_EXPORT_H

#include "analysis/coverage.h"
#include "report/request.h"

/* Facts that the caller adds afterwards are shown in the page's summary. */
int zs_export_html(const struct zs_profile *profile, struct zs_request *request,
                   struct zs_error *error);
/* Adds the timeline of one trace to a page that has been begun. It needs a clock. */
int zs_export_timeline(const struct zs_traces *traces, struct zs_request *request,
                       struct zs_error *error);
/* The tree should be `by_site`, or every call is placed on the line of the first. */
int zs_export_callgrind(const struct zs_profile *profile, struct zs_request *request,
                        struct zs_error *error);
int zs_export_folded(const struct zs_profile *profile, struct zs_request *request,
                     struct zs_error *error);
int zs_export_lcov(const struct zs_coverage *coverage, struct zs_request *request,
                   struct zs_error *error);
int zs_export_perfetto(const struct zs_traces *traces, struct zs_request *request,
                       struct zs_error *error);

#endif
