/* The work of a modelled trace, for the roofline: of the whole, and of each function's own code. */
#ifndef ZS_ANALYSIS_FUNCTION_WORK_H
#define ZS_ANALYSIS_FUNCTION_WORK_H

#include "analysis/recording.h"
#include "model/roofline.h"

struct zs_function_work {
    struct zs_work whole;
    struct zs_own_work {
        uint32_t function;
        struct zs_work work;
    } * functions; /* those that the model met, with the most slots first */
    size_t count;
};

/* Free `work` even if this fails. */
int zs_function_work_gather(const struct zs_recording *recording, const struct zs_core *core,
                            const struct zs_flop_count *count, const struct zs_model *model,
                            struct zs_function_work *work, struct zs_error *error);
void zs_function_work_free(struct zs_function_work *work);

#endif
