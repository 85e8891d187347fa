/* Reports on perf.data files. */
#ifndef ZS_REPORT_VIEW_SURVEY_H
#define ZS_REPORT_VIEW_SURVEY_H

#include "analysis/surveyed.h"
#include "report/request.h"
#include "report/view/wording.h"

/* What --by takes, ended by NULL. */
extern const char *const zs_survey_memory_tables[];

/* Every record of the request's one file. */
int zs_survey_dump(struct zs_request *request, struct zs_error *error);
/* The command line that made the recording, or empty. Returns `text`. */
const char *zs_surveyed_command(const struct zs_surveyed *surveyed,
                                char text[ZS_COMMAND_TEXT_SIZE]);
/* The facts of a summary: what was sampled, where, and how much was lost. */
void zs_surveyed_show_facts(const struct zs_surveyed *surveyed, struct zs_result *result);

/* A pid, a tid or a CPU, which a sample may lack. */
static inline struct zs_value zs_sampled_id(uint32_t id)
{
    return id == ZS_SAMPLE_UNKNOWN ? zs_null() : zs_integer(id);
}

#endif
