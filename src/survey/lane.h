/* Choosing what to sample, and finding attributes for it that this kernel accepts. */
#ifndef ZS_SURVEY_LANE_H
#define ZS_SURVEY_LANE_H

#include <zenscope/survey.h>

#include "host/host.h"
#include "perf/event.h"

/* Best first. */
enum zs_lane {
    ZS_LANE_LBR,
    ZS_LANE_BRS,
    ZS_LANE_IBS,
    ZS_LANE_CYCLES,
    ZS_LANE_TIMER,
    ZS_LANE_GIVEN, /* the user's own events */
};

const char *zs_lane_name(enum zs_lane lane);

/* Where an event is tried. */
struct zs_lane_target {
    pid_t pid; /* -1 for a whole CPU */
    int cpu;
};

/* Starts zeroed. */
struct zs_plan {
    enum zs_lane lane;
    struct zs_event_list list; /* ready to open, but for when they start and what they track */
    char reason[1024];
    ZS_VEC(char *) warnings;
};

/* Takes the options' events, or else the best lane that opens. */
int zs_plan_choose(struct zs_plan *plan, const struct zs_host *host,
                   const struct zs_sampler_options *options, struct zs_lane_target target,
                   struct zs_error *error);
/* Takes that lane, or says why not. */
int zs_plan_take(struct zs_plan *plan, enum zs_lane lane, const struct zs_host *host,
                 const struct zs_sampler_options *options, struct zs_lane_target target,
                 struct zs_error *error);
/* Adds an event that takes no samples, to follow mappings on CPUs that the others leave out. */
int zs_plan_add_tracker(struct zs_plan *plan, struct zs_error *error);
int zs_plan_warn(struct zs_plan *plan, struct zs_error *error, const char *format, ...)
    ZS_PRINTF(3);
void zs_plan_free(struct zs_plan *plan);

#endif
