/* Profiles that a build can use. Each ends with notes that give the commands for it. */
#ifndef ZS_REPORT_EXPORT_PROFILES_H
#define ZS_REPORT_EXPORT_PROFILES_H

#include "analysis/surveyed.h"
#include "report/request.h"

/* For llvm, bolt or autofdo, whichever the request names. Surveys need ZS_PROFILE_EDGES. */
int zs_export_traces_feedback(const struct zs_traces *traces, struct zs_request *request,
                              struct zs_error *error);
int zs_export_surveys_feedback(const struct zs_surveyed *surveyed, struct zs_request *request,
                               struct zs_error *error);

/* Surveys need ZS_PROFILE_STACK_COSTS. */
int zs_export_traces_pprof(const struct zs_traces *traces, struct zs_request *request,
                           struct zs_error *error);
int zs_export_surveys_pprof(const struct zs_surveyed *surveyed, struct zs_request *request,
                            struct zs_error *error);

#endif
