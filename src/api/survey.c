/* The library's view of a recording: totals, and the sampled instructions by name. */
#include <zenscope/survey.h>

#include <fcntl.h>
#include <unistd.h>

#include "analysis/binder.h"
#include "base/sized.h"
#include "base/spool.h"
#include "base/util.h"
#include "survey/aggregator.h"

struct zs_survey {
    struct zs_aggregator aggregator;
    struct zs_query query;
    struct zs_binder binder;
    struct zs_survey_totals totals;
    ZS_VEC(uint32_t) spots; /* locations, hottest first */
};

static int hottest_first(const void *left, const void *right, void *hits)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    const struct zs_hit *hit = hits;
    return hit[a].samples != hit[b].samples ? ZS_COMPARE(hit[b].samples, hit[a].samples)
                                            : ZS_COMPARE(a, b);
}

static int sum_up(struct zs_survey *survey, bool cut, struct zs_error *error)
{
    struct zs_aggregator *aggregator = &survey->aggregator;
    survey->totals = (struct zs_survey_totals){.samples = aggregator->counted,
                                               .lost = aggregator->lost,
                                               .gaps = aggregator->gaps,
                                               .throttles = aggregator->throttles,
                                               .truncated = cut};
    zs_vec_each (event, &aggregator->events)
        survey->totals.skewed |= event->selected && event->discarding_term;
    for (uint32_t i = 0; i < aggregator->histogram.hits.count; i++)
        if (aggregator->histogram.hits.items[i].samples && !zs_vec_push(&survey->spots, i))
            return zs_fail_memory(error);
    if (survey->spots.count)
        qsort_r(survey->spots.items, survey->spots.count, sizeof(uint32_t), hottest_first,
                aggregator->histogram.hits.items);
    return ZS_OK;
}

static int check_head(void *path, const char *head, size_t size, struct zs_error *error)
{
    if (zs_perf_file_has_magic(head, size))
        return ZS_OK;
    return zs_fail(error, ZS_ERR_FORMAT, "%s is not a perf.data file", (const char *)path);
}

static int load(struct zs_survey *survey, const char *path, struct zs_error *error)
{
    int given = open(path, O_RDONLY | O_CLOEXEC), fd;
    if (given < 0)
        return zs_fail_errno(error, "cannot open %s", path);
    int status = zs_spool(given, path, check_head, (void *)path, &fd, error);
    close(given);
    ZS_TRY(status);
    struct zs_perf_file file;
    status = zs_perf_file_open(&file, fd, error);
    if (status == ZS_OK)
        status = zs_aggregator_read(&survey->aggregator, &file, error);
    zs_perf_file_close(&file);
    close(fd);
    ZS_TRY(status);
    ZS_TRY(zs_aggregator_check_not_empty(&survey->aggregator, error));
    return sum_up(survey, file.cut[0], error);
}

int zs_survey_open(const char *path, const char *event, const char *symfs,
                   struct zs_survey **survey, struct zs_error *error)
{
    if (!path || !survey)
        return zs_fail(error, ZS_ERR_ARGUMENT, "a survey needs a path and a place");
    if (!(*survey = calloc(1, sizeof **survey)))
        return zs_fail_memory(error);
    (*survey)->aggregator.options =
        (struct zs_aggregator_options){.thread = ZS_ANY_THREAD, .event = event};
    struct zs_places *places = &(*survey)->aggregator.places;
    const char *kept = (*survey)->query.symfs = symfs ? zs_intern(&places->texts, symfs) : NULL;
    struct zs_program *program = zs_program_new(&(*survey)->query);
    (*survey)->binder = (struct zs_binder){program, places, .namer.symfs = kept};
    int status = !program || (symfs && !kept) ? zs_fail_memory(error) : load(*survey, path, error);
    if (status != ZS_OK) {
        zs_survey_close(*survey);
        *survey = NULL;
    }
    return status;
}

int zs_survey_get_totals(const struct zs_survey *survey, struct zs_survey_totals *totals,
                         struct zs_error *error)
{
    return zs_sized_write(totals, &survey->totals, sizeof survey->totals, error);
}

int zs_survey_get_spot(struct zs_survey *survey, size_t index, struct zs_survey_spot *spot,
                       struct zs_error *error)
{
    if (index >= survey->spots.count)
        return 0;
    const struct zs_places *places = &survey->aggregator.places;
    uint32_t location = survey->spots.items[index];
    ZS_TRY(zs_binder_bind(&survey->binder, location, error));
    const struct zs_binding *at = &survey->binder.bindings.items[location];
    const struct zs_function *function = zs_program_function(survey->binder.program, at->function);
    struct zs_survey_spot found = {
        .module = places->modules.items[places->locations.items[location].module].path,
        .function = function->size ? function->symbol : NULL,
        .address = at->address,
        .samples = survey->aggregator.histogram.hits.items[location].samples,
    };
    ZS_TRY(zs_sized_write(spot, &found, sizeof found, error));
    return 1;
}

void zs_survey_close(struct zs_survey *survey)
{
    if (!survey)
        return;
    zs_vec_free(&survey->spots);
    zs_binder_free(&survey->binder);
    zs_program_delete(survey->binder.program);
    zs_aggregator_free(&survey->aggregator);
    free(survey);
}
