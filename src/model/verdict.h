/* How far a modelled result can be trusted. The model is never scaled: a bad fit is only said. */
#ifndef ZS_MODEL_VERDICT_H
#define ZS_MODEL_VERDICT_H

#include "model/model.h"

/* The same work, run natively. Every figure is NAN if it was not. */
struct zs_timed {
    unsigned runs;
    double cycles;  /* outside the kernel, in the fastest run */
    double seconds; /* of that run, by the wall clock */
    double user_seconds, kernel_seconds;
    bool shared_core;    /* a sibling thread was busy at an end of every run */
    const char *why_not; /* if `cycles` is NAN */
};

enum zs_confidence {
    ZS_CONFIDENCE_UNKNOWN,
    ZS_CONFIDENCE_LOW,
    ZS_CONFIDENCE_MEDIUM,
    ZS_CONFIDENCE_HIGH
};

const char *zs_confidence_name(enum zs_confidence confidence);

/* The percent of the cycles that lines from other threads may cost. */
#define ZS_SHARING_MATTERS 5.0
double zs_model_sharing_percent(const struct zs_model *model, const struct zs_machine *machine);

/* Fills `slots`, with a note for each thing that lowers the confidence. */
enum zs_confidence zs_model_judge(const struct zs_model *model, const struct zs_machine *machine,
                                  const struct zs_timed *timed, struct zs_slots *slots);

#endif
