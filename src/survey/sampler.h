/* What the command and the self-test need of a sampler, beyond <zenscope/survey.h>. */
#ifndef ZS_SURVEY_SAMPLER_H
#define ZS_SURVEY_SAMPLER_H

#include "perf/order.h"
#include "perf/writer.h"
#include "process/child.h"
#include "survey/mapped_code.h"
#include "survey/taps.h"
#include "survey/wall.h"

struct zs_sampler {
    struct zs_plan plan;
    struct zs_meta meta;
    struct zs_survey_totals totals;
    struct zs_perf_writer writer;
    struct zs_stack_dumps *dumps; /* NULL unless it unwinds */
    struct zs_wall *wall;         /* NULL unless it goes by the wall clock */
    pid_t pid;                    /* of the target, or 0 */

    struct zs_host host;
    struct zs_taps taps;
    struct zs_order order;
    struct zs_child child;
    struct zs_mapped_code code;
    int fd, pid_fd, wait_status;
    bool whole_cpus, sees_kernel, has_child, cut_off, finished;
    struct zs_error failure; /* the first, after which nothing more is stored */
};

/* zs_sampler_start() in two halves: nothing runs or is sampled between them. `lane` is taken if it
 * is not NULL. `fd` may be -1. Free the sampler even if the first fails. */
int zs_sampler_prepare(const struct zs_sampler_options *options, const enum zs_lane *lane, int fd,
                       struct zs_sampler **sampler, struct zs_error *error);
/* `visit`, which may be NULL, gets each record in order of time, two polls late. */
int zs_sampler_launch(struct zs_sampler *sampler, zs_perf_visit *visit, void *context,
                      struct zs_error *error);

/* ZS_OK if the lane opens for the calling process; otherwise the gate that refuses it. */
int zs_survey_available(enum zs_lane lane, struct zs_error *error);
/* Samples a known loop and checks the answer. `detail` says what was seen. */
int zs_survey_self_test(enum zs_lane lane, char *detail, size_t size, struct zs_error *error);

#endif
