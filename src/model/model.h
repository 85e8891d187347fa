/* Runs a trace through the pipeline model. A long one is sampled: windows spread over the run, each
 * after a stretch that only warms the caches and predictors, which also carry over between them. */
#ifndef ZS_MODEL_MODEL_H
#define ZS_MODEL_MODEL_H

#include "model/contention.h"
#include "model/step.h"
#include "topdown/partition.h"
#include "trace/replay.h"
#include "trace/tally.h"

struct zs_model_options {
    uint32_t thread; /* or ZS_ALL_THREADS */
    uint64_t last;   /* only each thread's last so many instructions; 0 for all */
    /* If there are any, only these. What came just before the first warms the model. */
    const struct zs_thread_range *ranges;
    size_t range_count;
    uint64_t budget;                  /* instructions to time, at most; 0 for the default */
    const volatile int *stop;         /* may be NULL; when set, the run fails with ZS_ERR_STATE */
    struct zs_contention *contention; /* may be NULL; gets the modelled hand-overs of its lines */
    struct zs_progress progress;
};

struct zs_model_site {
    struct zs_op op; /* `slots` is 0 if the model never met this instruction */
    struct zs_model_counts counts;
};

struct zs_model {
    uint64_t instructions; /* that the estimates stand for */
    uint64_t timed, windows;
    const struct zs_contention *contention; /* that of the options */
    double cycles;
    double
        sampling_error; /* half the 95% interval of `cycles`, as a fraction; 0 if all was timed */
    struct zs_model_counts total;
    struct zs_model_site *sites; /* by the trace's ids */
    size_t site_count;
};

/* A trace without data addresses gives only what does not depend on them: the branch events. */
int zs_model_run(const struct zs_reader *reader, const struct zs_machine *machine,
                 const struct zs_model_options *options, struct zs_model *model,
                 struct zs_error *error);
void zs_model_free(struct zs_model *model);

void zs_model_counts_add(struct zs_model_counts *sum, const struct zs_model_counts *counts);
double zs_model_all_slots(const struct zs_model_counts *counts);
/* The slots of a bucket of either level. */
double zs_model_slots(const struct zs_model_counts *counts, enum zs_bucket bucket);

#endif
