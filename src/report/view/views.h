/* The views, each of which begins the request's result and fills it. report.c lists them. */
#ifndef ZS_REPORT_VIEW_VIEWS_H
#define ZS_REPORT_VIEW_VIEWS_H

#include "analysis/recording.h"
#include "analysis/surveyed.h"
#include "report/request.h"

/* Of traces and surveys alike. */
typedef int zs_profile_view(const struct zs_profile *profile, struct zs_request *request,
                            struct zs_error *error);
zs_profile_view zs_view_annotate;
zs_profile_view zs_view_calls;
zs_profile_view zs_view_functions;
zs_profile_view zs_view_lines;

typedef int zs_trace_view(const struct zs_traces *traces, struct zs_request *request,
                          struct zs_error *error);
zs_trace_view zs_view_blocks;
zs_trace_view zs_view_branches;
zs_trace_view zs_view_coverage;
zs_trace_view zs_view_crash;
zs_trace_view zs_view_dump;
zs_trace_view zs_view_edges;
zs_trace_view zs_view_history;
zs_trace_view zs_view_insns;
zs_trace_view zs_view_memory;
zs_trace_view zs_view_objects;
zs_trace_view zs_view_sharing;
zs_trace_view zs_view_slowest;
zs_trace_view zs_view_stack;
zs_trace_view zs_view_summary;
zs_trace_view zs_view_waits;

typedef int zs_survey_view(const struct zs_surveyed *surveyed, struct zs_request *request,
                           struct zs_error *error);
zs_survey_view zs_survey_view_branches;
zs_survey_view zs_survey_view_edges;
zs_survey_view zs_survey_view_memory;
zs_survey_view zs_survey_view_sharing;
zs_survey_view zs_survey_view_summary;

/* Parts of a summary. Its facts: what ran, how much, and how it ended. */
int zs_traces_show_facts(const struct zs_traces *traces, const struct zs_profile *profile,
                         const struct zs_request *request, struct zs_error *error);
/* The cost of each module, for machines. */
int zs_profile_show_modules(const struct zs_profile *profile, struct zs_result *result,
                            struct zs_error *error);
/* The table of the `rows` costliest functions. */
void zs_profile_show_hottest(const struct zs_profile *profile, const struct zs_request *request,
                             size_t rows);

#endif
