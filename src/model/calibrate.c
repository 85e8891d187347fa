#include "model/calibrate.h"

#include <math.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/util.h"
#include "host/cpu.h"
#include "model/pin.h"
#include "model/probes.h"
#include "model/statistics.h"

/* The quick passes come between the slow ones, so that no one burst of noise can reach them all. */
enum {
    FEWEST_PASSES = 7,
    CORE_PASSES = 4, /* after each pass over memory */
    PASSES = ZS_MEMORY_PASSES * CORE_PASSES,
};
/* No pass starts that would be likely to end after this. */
#define DEADLINE_NS UINT64_C(14000000000)

static int estimate(const struct zs_machine *passes, size_t count, const struct zs_machine *last,
                    const struct zs_parameter *parameter, struct zs_machine *machine,
                    struct zs_error *error)
{
    static const double quantiles[] = {
        [ZS_TAKE_LOW] = 0.2, [ZS_TAKE_MEDIAN] = 0.5, [ZS_TAKE_HIGH] = 0.8};
    double values[PASSES] = {0};
    for (size_t i = 0; i < count; i++) {
        values[i] = zs_machine_get(&passes[i], parameter);
        if (isnan(values[i]))
            return zs_fail(error, ZS_ERR_PERMISSION,
                           "cannot measure %s: this process may not make memory executable",
                           parameter->name);
    }
    double value = parameter->estimate == ZS_TAKE_LAST
                       ? zs_machine_get(last, parameter)
                       : zs_quantile(values, count, quantiles[parameter->estimate]);
    zs_machine_set(machine, parameter, fmin(fmax(value, parameter->least), parameter->most));
    return ZS_OK;
}

static int by_sustained_width(const void *left, const void *right)
{
    const struct zs_machine *a = left, *b = right;
    return ZS_COMPARE(b->sustained_width, a->sustained_width);
}

/* A busy sibling thread halves the queues and shares the units, for seconds at a time. Moves the
 * passes without one to the front, and returns how many they are, unless they are too few. */
static size_t keep_passes_alone(struct zs_machine *passes, size_t count)
{
    qsort(passes, count, sizeof *passes, by_sustained_width);
    size_t alone = ZS_MIN(FEWEST_PASSES, count);
    while (alone < count &&
           zs_dispatch_is_alone(passes[alone].sustained_width, passes[1].sustained_width))
        alone++;
    return alone;
}

static int measure(const struct zs_pin *pin, struct zs_machine *machine,
                   struct zs_progress progress, struct zs_error *error)
{
    alignas(ZS_PAGE_SIZE) char scratch[ZS_PROBE_SCRATCH];
    struct zs_machine passes[PASSES], latest = {0};
    struct zs_memory_history history = {0};
    size_t count = 0;
    uint64_t start = zs_now_ns();
    double start_seconds = zs_thread_seconds();
    for (uint64_t done = 1; done <= ZS_MEMORY_PASSES; done++) {
        ZS_TRY(zs_calibrate_memory(&latest, &history, error));
        latest.handoff = zs_calibrate_handoff(pin);
        latest.busy_percent =
            100 * (1 - (zs_thread_seconds() - start_seconds) * 1e9 / (double)(zs_now_ns() - start));
        for (int i = 0; i < CORE_PASSES; i++) {
            double before = zs_probe_dispatch();
            zs_calibrate_core(&latest, scratch);
            zs_calibrate_frontend(&latest, scratch);
            latest.sustained_width = fmin(before, zs_probe_dispatch());
            passes[count++] = latest;
        }
        if (progress.update)
            progress.update(progress.context, done, ZS_MEMORY_PASSES);
        if ((zs_now_ns() - start) / done * (done + 1) > DEADLINE_NS)
            break;
    }

    count = keep_passes_alone(passes, count);
    size_t parameter_count;
    const struct zs_parameter *parameters = zs_machine_parameters(&parameter_count);
    *machine = (struct zs_machine){0};
    for (size_t i = 0; i < parameter_count; i++)
        ZS_TRY(estimate(passes, count, &latest, &parameters[i], machine, error));
    return ZS_OK;
}

/* Takes a few seconds, and 256 MiB. */
static int calibrate(struct zs_machine *machine, struct zs_progress progress,
                     struct zs_error *error)
{
    /* Another core has other caches, and may be of another kind. */
    struct zs_pin pin;
    zs_pin_take(&pin);
    int status = measure(&pin, machine, progress, error);
    zs_pin_release(&pin);
    return status;
}

/* One home folder may serve many machines, so the name tells their CPUs apart. */
void zs_calibration_cache_path(char path[PATH_MAX])
{
    const char *cache = getenv("XDG_CACHE_HOME"), *below = "";
    if (!cache || cache[0] != '/') {
        cache = getenv("HOME");
        below = "/.cache";
    }
    struct zs_cpu cpu;
    zs_cpu_detect(&cpu);
    if (!cache || !cache[0] ||
        snprintf(path, PATH_MAX, "%s%s/zenscope/cpu-%x-%x-%x-%08x.json", cache, below, cpu.family,
                 cpu.model, cpu.stepping, XXH32(cpu.brand, strlen(cpu.brand), 0)) >= PATH_MAX)
        path[0] = '\0';
}

int zs_calibration_get(struct zs_calibration *calibration, bool afresh, struct zs_progress progress,
                       struct zs_error *error)
{
    *calibration = (struct zs_calibration){0};
    const char *named = getenv("ZENSCOPE_CALIBRATION");
    if (named && named[0])
        snprintf(calibration->path, sizeof calibration->path, "%s", named);
    else
        zs_calibration_cache_path(calibration->path);

    if (!afresh && calibration->path[0]) {
        struct zs_error why;
        int status = zs_machine_load(calibration->path, &calibration->machine, &why);
        if (status == ZS_OK)
            return ZS_OK;
        if (status != ZS_ERR_NOT_FOUND && named && named[0]) {
            zs_error_set(error, status, "%s", why.message);
            zs_error_advise(error, "ZENSCOPE_CALIBRATION names it; run zenscope calibrate --force "
                                   "to replace it");
            return status;
        }
        if (status != ZS_ERR_NOT_FOUND)
            calibration->damaged = why;
    }
    ZS_TRY(calibrate(&calibration->machine, progress, error));
    calibration->measured = true;
    if (calibration->path[0])
        zs_machine_save(calibration->path, &calibration->machine, &calibration->unsaved);
    else
        zs_error_set(&calibration->unsaved, ZS_ERR_NOT_FOUND,
                     "neither XDG_CACHE_HOME nor HOME names a folder");
    return ZS_OK;
}
