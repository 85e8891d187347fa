/* Reports on perf.data files. */
#ifndef ZS_REPORT_VIEW_SURVEY_H
#define ZS_REPORT_VIEW_SURVEY_H

#include <zenscope/survey.h>

#include "analysis/profile.h"

/* What --by takes, ended by NULL. */
extern const char *const zs_survey_memory_tables[];

int zs_survey_report(struct zs_request *request, struct zs_error *error);
/* Every record of the request's one file. */
int zs_survey_dump(struct zs_request *request, struct zs_error *error);

void zs_survey_note_losses(const struct zs_survey_totals *totals, struct zs_result *result);

/* What decides whether two surveys can be compared. */
struct zs_survey_facts {
    char events[256]; /* the names of those that were counted */
    char rates[128];  /* how often each was sampled, such as "4000 Hz" */
    char cpu[64];     /* empty if the recording does not say */
    bool truncated;
};

/* Fills and finishes `profile`, of which only `program` need be set. Notes and reasons go to the
 * request's result. */
int zs_survey_profile(const struct zs_request *request, struct zs_profile *profile,
                      struct zs_survey_facts *facts, struct zs_error *error);

#endif
