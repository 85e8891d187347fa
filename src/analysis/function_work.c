#include "analysis/function_work.h"

#include <stdlib.h>

#include "base/util.h"

static int by_slots(const void *left, const void *right)
{
    const struct zs_own_work *a = left, *b = right;
    double first = zs_model_all_slots(&a->work.counts),
           second = zs_model_all_slots(&b->work.counts);
    return first != second ? ZS_COMPARE(second, first) : ZS_COMPARE(a->function, b->function);
}

int zs_function_work_gather(const struct zs_recording *recording, const struct zs_core *core,
                            const struct zs_flop_count *count, const struct zs_model *model,
                            struct zs_function_work *work, struct zs_error *error)
{
    uint32_t functions = zs_program_function_count(recording->program);
    *work = (struct zs_function_work){.functions = calloc(functions, sizeof *work->functions)};
    if (!work->functions)
        return zs_fail_memory(error);
    for (uint32_t id = 0; id < model->site_count; id++) {
        if (count->sites[id].ran == 0)
            continue;
        struct zs_own_work *own = &work->functions[recording->functions[id]];
        own->function = recording->functions[id];
        zs_work_add(&own->work, core, &count->sites[id], &model->sites[id]);
        zs_work_add(&work->whole, core, &count->sites[id], &model->sites[id]);
    }
    for (uint32_t i = 0; i < functions; i++)
        if (work->functions[i].work.counts.events[ZS_MODEL_RAN] > 0)
            work->functions[work->count++] = work->functions[i];
    qsort(work->functions, work->count, sizeof *work->functions, by_slots);
    return ZS_OK;
}

void zs_function_work_free(struct zs_function_work *work)
{
    free(work->functions);
    *work = (struct zs_function_work){0};
}
