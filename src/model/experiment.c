#include "model/experiment.h"

#include <stdlib.h>

#include "base/random.h"
#include "base/util.h"

/* Left to itself, it looks at the timings after this many rounds, then after twice as many, and so
 * on. Each look is a chance to be wrong, so they share the risk. */
enum { FIRST_LOOK = 12, LOOKS = 4, MOST_ROUNDS = FIRST_LOOK << (LOOKS - 1) };
#define PATIENCE_SECONDS 60.0 /* of timed work, after which there is no further look */
#define NARROW_PERCENT 2.0    /* an interval this narrow is an answer, even around zero */
#define SHORTEST_RUN 1e-9

/* `times` holds a row of `room` for each variant. */
struct timings {
    double *times, total;
    size_t room;
};

static int run_round(const struct zs_experiment_options *options, struct timings *timings,
                     size_t round, uint64_t *seed, struct zs_error *error)
{
    size_t order[ZS_EXPERIMENT_MAX_VARIANTS] = {0};
    for (size_t i = 1; i < options->variants; i++) {
        size_t place = zs_random(seed) % (i + 1);
        order[i] = order[place];
        order[place] = i;
    }
    for (size_t i = 0; i < options->variants; i++) {
        double seconds;
        int status = options->time(options->context, order[i], &seconds, error);
        if (status <= 0)
            return status;
        timings->times[order[i] * timings->room + round] = ZS_MAX(seconds, SHORTEST_RUN);
        timings->total += seconds;
    }
    return 1;
}

/* Returns whether every variant has an answer, or a negative status. */
static int look(const struct zs_experiment_options *options, const struct timings *timings,
                struct zs_experiment *experiment, struct zs_error *error)
{
    double risk =
        ZS_EXPERIMENT_RISK / (double)(options->variants - 1) / (options->rounds ? 1 : LOOKS);
    bool settled = true;
    experiment->conclusive = false;
    for (size_t i = 1; i < options->variants; i++) {
        struct zs_comparison *comparison = &experiment->variants[i].comparison;
        ZS_TRY(zs_compare_pairs(timings->times, timings->times + i * timings->room,
                                experiment->rounds, risk, comparison, error));
        experiment->conclusive |= comparison->differs;
        settled &= comparison->differs || comparison->high - comparison->low < NARROW_PERCENT;
    }
    return settled;
}

static int run_rounds(const struct zs_experiment_options *options, struct timings *timings,
                      struct zs_experiment *experiment, struct zs_error *error)
{
    uint64_t seed = options->seed;
    for (size_t goal = options->rounds ? options->rounds : FIRST_LOOK;; goal *= 2) {
        while (experiment->rounds < goal && !experiment->stopped) {
            int status = run_round(options, timings, experiment->rounds, &seed, error);
            ZS_TRY(status);
            experiment->stopped = status == 0;
            experiment->rounds += (size_t)status;
        }
        if (experiment->rounds < 2)
            return zs_fail(error, ZS_ERR_STATE, "interrupted before each variant had run twice");
        int settled = look(options, timings, experiment, error);
        ZS_TRY(settled);
        if (settled || experiment->stopped || goal == timings->room ||
            timings->total > PATIENCE_SECONDS)
            return ZS_OK;
    }
}

int zs_experiment_run(const struct zs_experiment_options *options, struct zs_experiment *experiment,
                      struct zs_error *error)
{
    if (options->variants < 2 || options->variants > ZS_EXPERIMENT_MAX_VARIANTS ||
        options->rounds == 1 || options->rounds > ZS_COMPARISON_MAX_PAIRS)
        return zs_fail(error, ZS_ERR_LIMIT, "an experiment takes 2 to %d variants and 2 to %d runs",
                       ZS_EXPERIMENT_MAX_VARIANTS, ZS_COMPARISON_MAX_PAIRS);
    *experiment = (struct zs_experiment){0};
    struct timings timings = {.room = options->rounds ? options->rounds : MOST_ROUNDS};
    timings.times = calloc(options->variants * timings.room, sizeof *timings.times);
    if (!timings.times)
        return zs_fail_memory(error);
    int status = run_rounds(options, &timings, experiment, error);
    for (size_t i = 0; status == ZS_OK && i < options->variants; i++) {
        double *times = timings.times + i * timings.room;
        experiment->variants[i].seconds = zs_quantile(times, experiment->rounds, 0.5);
        experiment->variants[i].fastest = times[0];
    }
    free(timings.times);
    return status;
}
