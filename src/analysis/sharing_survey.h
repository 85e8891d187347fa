/* Sharing as samples show it. A hand-over is a sampled load that another cache served, of a line
 * which that cache had modified, or which another thread was seen to write. It is true if the load
 * is of bytes that another thread was seen to use, with one of the two writing them. */
#ifndef ZS_ANALYSIS_SHARING_SURVEY_H
#define ZS_ANALYSIS_SHARING_SURVEY_H

#include "analysis/sharing.h"
#include "analysis/surveyed.h"

/* `surveyed` has ZS_PROFILE_SHARING. Only globals get names. Free the sharing even if this fails.
 */
int zs_sharing_of_survey(const struct zs_surveyed *surveyed, struct zs_sharing *sharing,
                         struct zs_error *error);

#endif
