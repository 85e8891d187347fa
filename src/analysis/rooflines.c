#include "analysis/rooflines.h"

#include <math.h>
#include <stdlib.h>

#include "base/util.h"

static int slowest_first(const void *left, const void *right)
{
    const struct zs_roofed *a = left, *b = right;
    return a->line.seconds != b->line.seconds ? ZS_COMPARE(b->line.seconds, a->line.seconds)
                                              : ZS_COMPARE(a->function, b->function);
}

/* The whole gains no more than its functions do together, each by its share of the time. */
static void limit_gains(struct zs_rooflines *lines)
{
    double now = 0, vectorised = 0, local = 0;
    for (size_t i = 0; i < lines->count; i++) {
        const struct zs_roofline *line = &lines->functions[i].line;
        now += line->seconds;
        vectorised += line->seconds / line->vector_gain;
        local += line->seconds / line->locality_gain;
    }
    struct zs_roofline *whole = &lines->whole.line;
    whole->vector_gain = fmin(whole->vector_gain, now / vectorised);
    whole->locality_gain = fmin(whole->locality_gain, now / local);
}

int zs_rooflines_find(const struct zs_recording *recording, const struct zs_core *core,
                      const struct zs_flop_count *count, const struct zs_model *model,
                      double seconds, struct zs_rooflines *lines, struct zs_error *error)
{
    uint32_t functions = zs_program_function_count(recording->program);
    *lines = (struct zs_rooflines){.functions = calloc(functions, sizeof *lines->functions)};
    if (!lines->functions)
        return zs_fail_memory(error);
    for (uint32_t id = 0; id < model->site_count; id++) {
        if (count->sites[id].ran == 0)
            continue;
        struct zs_roofed *own = &lines->functions[recording->functions[id]];
        own->function = recording->functions[id];
        zs_work_add(&own->work, core, &count->sites[id], &model->sites[id]);
        zs_work_add(&lines->whole.work, core, &count->sites[id], &model->sites[id]);
    }
    double seconds_per_slot = seconds / zs_model_all_slots(&model->total);
    lines->whole.line = zs_roofline_of(&lines->whole.work, core, seconds_per_slot);
    for (uint32_t i = 0; i < functions; i++) {
        struct zs_roofed own = lines->functions[i];
        if (own.work.counts.events[ZS_MODEL_RAN] == 0)
            continue;
        own.line = zs_roofline_of(&own.work, core, seconds_per_slot);
        lines->functions[lines->count++] = own;
    }
    qsort(lines->functions, lines->count, sizeof *lines->functions, slowest_first);
    limit_gains(lines);
    return ZS_OK;
}

void zs_rooflines_free(struct zs_rooflines *lines)
{
    free(lines->functions);
    *lines = (struct zs_rooflines){0};
}
