#include <string.h>

#include "api/capturer.h"
#include "api/known_answer.h"
#include "base/sized.h"
#include "base/util.h"

struct zs_tracer {
    struct zs_capturer chosen;
    struct zs_capturer spare;   /* without a ceiling; opened when it is first needed */
    struct zs_capturer *active; /* of the latest capture */
    bool shuns_sampling;        /* the policy chose LBR for its snapshots alone */
    ZS_VEC(struct zs_named_region) regions;
};

const char *zs_backend_name(enum zs_backend backend)
{
    static const char *const names[] = {
        [ZS_BACKEND_AUTO] = "auto",       [ZS_BACKEND_RECOMPILE] = "recompile",
        [ZS_BACKEND_STEP] = "step",       [ZS_BACKEND_PTRACE] = "ptrace",
        [ZS_BACKEND_LBR] = "lbr",         [ZS_BACKEND_LBR_SNAPSHOT] = "lbr-snapshot",
        [ZS_BACKEND_LBR_MSR] = "lbr-msr",
    };
    return (size_t)backend < ZS_COUNT(names) ? names[backend] : NULL;
}

int zs_backend_available(enum zs_backend backend, struct zs_error *error)
{
    switch (backend) {
    case ZS_BACKEND_AUTO:
    case ZS_BACKEND_STEP:
        return ZS_OK;
    case ZS_BACKEND_LBR:
        return zs_lbr_available(ZS_LBR_SAMPLED, error);
    case ZS_BACKEND_LBR_SNAPSHOT:
        return zs_lbr_available(ZS_LBR_SNAPSHOT, error);
    case ZS_BACKEND_LBR_MSR:
        return zs_lbr_available(ZS_LBR_MSR, error);
    default:
        break;
    }
    struct zs_tracer *tracer = NULL;
    struct zs_tracer_options options = {.size = sizeof options, .backend = backend};
    ZS_TRY(zs_tracer_new(&options, &tracer, error));
    zs_tracer_delete(tracer);
    return ZS_OK;
}

static int check_options(const struct zs_tracer_options *options, struct zs_error *error)
{
    if (!zs_backend_name(options->backend))
        return zs_fail(error, ZS_ERR_ARGUMENT, "there is no backend %d", (int)options->backend);
    if ((unsigned)options->policy > ZS_POLICY_CEILING_FREE)
        return zs_fail(error, ZS_ERR_ARGUMENT, "there is no policy %d", (int)options->policy);
    if ((unsigned)options->snapshot > ZS_SNAPSHOT_ONLY)
        return zs_fail(error, ZS_ERR_ARGUMENT, "there is no snapshot mode %d",
                       (int)options->snapshot);
    return ZS_OK;
}

static bool gives_known_answer(const struct zs_tracer_options *options, enum zs_backend lane)
{
    enum { ATTEMPTS = 3 };
    struct zs_known_answer answer;
    long trips = lane == ZS_BACKEND_LBR ? ZS_KNOWN_STITCHED_TRIPS : ZS_KNOWN_WINDOW_TRIPS;
    return zs_known_answer_trace(options, trips, ATTEMPTS, &answer, NULL) == ZS_OK &&
           answer.complete && answer.backend == lane;
}

/* That a lane opens does not mean that it can trace: most parts skid too far for sampling. */
static bool open_proven_lbr(struct zs_tracer *tracer, struct zs_tracer_options options)
{
    options.backend = ZS_BACKEND_LBR;
    tracer->shuns_sampling = options.snapshot != ZS_SNAPSHOT_OFF &&
                             zs_backend_available(ZS_BACKEND_LBR_SNAPSHOT, NULL) == ZS_OK &&
                             gives_known_answer(&options, ZS_BACKEND_LBR_SNAPSHOT);
    if (!tracer->shuns_sampling) {
        options.snapshot = ZS_SNAPSHOT_OFF;
        if (!gives_known_answer(&options, ZS_BACKEND_LBR))
            return false;
    }
    return zs_capturer_open(&tracer->chosen, &options, NULL) == ZS_OK;
}

int zs_tracer_new(const struct zs_tracer_options *options, struct zs_tracer **result,
                  struct zs_error *error)
{
    struct zs_tracer_options known;
    if (!options || !result)
        return zs_fail(error, ZS_ERR_ARGUMENT, "the options or the place for the tracer is NULL");
    ZS_TRY(zs_sized_read(&known, sizeof known, options, error));
    ZS_TRY(check_options(&known, error));
    struct zs_tracer *tracer = calloc(1, sizeof *tracer);
    if (!tracer)
        return zs_fail_memory(error);
    tracer->active = &tracer->chosen;
    bool has_lbr = known.backend == ZS_BACKEND_AUTO && known.policy == ZS_POLICY_BEST &&
                   open_proven_lbr(tracer, known);
    int status = has_lbr ? ZS_OK : zs_capturer_open(&tracer->chosen, &known, error);
    if (status == ZS_OK)
        *result = tracer;
    else
        free(tracer);
    return status;
}

void zs_tracer_delete(struct zs_tracer *tracer)
{
    if (!tracer)
        return;
    zs_capturer_close(&tracer->chosen);
    zs_capturer_close(&tracer->spare);
    zs_vec_each (region, &tracer->regions)
        free(region->name);
    zs_vec_free(&tracer->regions);
    free(tracer);
}

enum zs_backend zs_tracer_backend(const struct zs_tracer *tracer)
{
    return tracer ? tracer->chosen.backend : ZS_BACKEND_AUTO;
}

static struct zs_named_region *find_region(const struct zs_tracer *tracer, const char *name)
{
    zs_vec_each (region, &tracer->regions)
        if (strcmp(region->name, name) == 0)
            return region;
    return NULL;
}

int zs_tracer_add_region(struct zs_tracer *tracer, const char *name, const void *base, size_t size,
                         struct zs_error *error)
{
    if (!tracer || !name || !base)
        return zs_fail(error, ZS_ERR_ARGUMENT, "the tracer, the region's name or its base is NULL");
    if (size == 0 || size > UINTPTR_MAX - (uintptr_t)base)
        return zs_fail(error, ZS_ERR_ARGUMENT, "region '%s' cannot be %zu bytes long", name, size);
    struct zs_named_region *region = find_region(tracer, name);
    if (!region) {
        char *copy = zs_vec_reserve(&tracer->regions, 1) ? strdup(name) : NULL;
        if (!copy)
            return zs_fail_memory(error);
        region = &tracer->regions.items[tracer->regions.count++];
        region->name = copy;
    }
    region->base = (uintptr_t)base;
    region->size = size;
    return ZS_OK;
}

static int arm_spare(struct zs_tracer *tracer, const struct zs_named_region *region, bool for_call,
                     struct zs_error *error)
{
    if (tracer->spare.backend == ZS_BACKEND_AUTO)
        ZS_TRY(zs_capturer_open(&tracer->spare, &(struct zs_tracer_options){0}, error));
    tracer->active = &tracer->spare;
    return zs_capturer_arm(&tracer->spare, region, for_call, error);
}

static int arm(struct zs_tracer *tracer, const char *name, bool for_call, struct zs_error *error)
{
    if (!name)
        return zs_fail(error, ZS_ERR_ARGUMENT, "the region's name is NULL");
    const struct zs_named_region *region = find_region(tracer, name);
    if (!region) {
        zs_error_set(error, ZS_ERR_NOT_FOUND, "there is no region '%s'", name);
        zs_error_advise(error, "name it with zs_tracer_add_region() first");
        return ZS_ERR_NOT_FOUND;
    }
    if (!tracer->active->tid)
        tracer->active = &tracer->chosen;
    ZS_TRY(zs_capturer_arm(tracer->active, region, for_call, error));
    const struct zs_lbr *lbr = tracer->active->lbr;
    if (!lbr || !tracer->shuns_sampling || zs_lbr_lane(lbr) == ZS_LBR_SNAPSHOT)
        return ZS_OK;
    ZS_TRY(zs_capturer_collect(tracer->active, NULL, error));
    return arm_spare(tracer, region, for_call, error);
}

static int fail_no_tracer(struct zs_error *error)
{
    return zs_fail(error, ZS_ERR_ARGUMENT, "the tracer is NULL");
}

/* Each taken branch between starting and stopping LBR uses up its reach. */
ZS_LBR_UNCHECKED int zs_tracer_begin(struct zs_tracer *tracer, const char *region,
                                     struct zs_error *error)
{
    if (!tracer)
        return fail_no_tracer(error);
    ZS_TRY(arm(tracer, region, false, error));
    if (tracer->active->lbr)
        zs_lbr_start(tracer->active->lbr);
    return ZS_OK;
}

ZS_LBR_UNCHECKED int zs_tracer_end(struct zs_tracer *tracer, struct zs_trace **result,
                                   struct zs_error *error)
{
    if (__builtin_expect(tracer && tracer->chosen.tid && tracer->chosen.lbr, 1))
        zs_lbr_stop(tracer->chosen.lbr);
    if (!tracer)
        return fail_no_tracer(error);
    if (!tracer->active->tid)
        return zs_fail(error, ZS_ERR_STATE, "no capture has been begun");
    return zs_capturer_collect(tracer->active, result, error);
}

static int take_arguments(const struct zs_tracer *tracer, long padded[ZS_CALL_MAX_ARGUMENTS],
                          const long *arguments, size_t count, struct zs_error *error)
{
    if (!tracer)
        return fail_no_tracer(error);
    if (count > ZS_CALL_MAX_ARGUMENTS)
        return zs_fail(error, ZS_ERR_ARGUMENT, "a routine takes up to %d arguments, not %zu",
                       ZS_CALL_MAX_ARGUMENTS, count);
    if (count > 0 && !arguments)
        return zs_fail(error, ZS_ERR_ARGUMENT, "the arguments are NULL");
    for (size_t i = 0; i < count; i++)
        padded[i] = arguments[i];
    return ZS_OK;
}

int zs_tracer_call(struct zs_tracer *tracer, const char *region, const long *arguments,
                   size_t count, long *returned, struct zs_trace **result, struct zs_error *error)
{
    long padded[ZS_CALL_MAX_ARGUMENTS] = {0};
    ZS_TRY(take_arguments(tracer, padded, arguments, count, error));
    ZS_TRY(arm(tracer, region, true, error));
    return zs_capturer_call(tracer->active, padded, returned, result, error);
}

int zs_tracer_call_escalating(struct zs_tracer *tracer, const char *region, const long *arguments,
                              size_t count, long *returned, struct zs_trace **result,
                              struct zs_error *error)
{
    long padded[ZS_CALL_MAX_ARGUMENTS] = {0};
    struct zs_trace *trace = NULL;
    ZS_TRY(take_arguments(tracer, padded, arguments, count, error));
    ZS_TRY(zs_tracer_call(tracer, region, padded, count, returned, &trace, error));
    bool escalates = tracer->active->lbr && trace->summary.truncated;
    if (!escalates && result)
        *result = trace;
    else
        zs_trace_delete(trace);
    if (!escalates)
        return ZS_OK;
    ZS_TRY(arm_spare(tracer, find_region(tracer, region), true, error));
    return zs_capturer_call(tracer->active, padded, returned, result, error);
}
