/* Experiments on seeded, made-up timings. */
#include "core.h"
#include "model/experiment.h"

struct world {
    uint64_t seed;
    double effect; /* on the last variant */
    double noise,
        disturbed; /* the usual spread, and the share of runs that take up to twice as long */
    size_t variants, runs, stop_after;
};

static double uniform(uint64_t *seed)
{
    return (double)(zs_random(seed) >> 11) / 0x1p53;
}

/* The machine also slows down as it goes, and every other run finds its caches cold. */
static int made_up_time(void *context, size_t variant, double *seconds, struct zs_error *error)
{
    (void)error;
    struct world *world = context;
    if (++world->runs == world->stop_after)
        return 0;
    *seconds = 0.1 * (1 - world->noise * log(1 - uniform(&world->seed))) *
               (1 + 0.002 * (double)world->runs) * (world->runs % 2 ? 1.02 : 1);
    if (uniform(&world->seed) < world->disturbed)
        *seconds *= 1 + uniform(&world->seed);
    *seconds *= variant + 1 == world->variants ? 1 + world->effect : 1;
    return 1;
}

static struct world noisy(size_t variants, double effect)
{
    return (struct world){
        .seed = 1, .effect = effect, .noise = 0.03, .disturbed = 0.1, .variants = variants};
}

struct tally {
    int conclusive, covered;
};

enum { TRIALS = 400 };

static struct tally repeat(struct world world, size_t rounds)
{
    struct tally tally = {0};
    struct zs_error error;
    for (uint64_t trial = 0; trial < TRIALS; trial++) {
        struct zs_experiment_options options = {world.variants, rounds, trial, made_up_time,
                                                &world};
        struct zs_experiment experiment;
        world.runs = 0;
        assert_ok(zs_experiment_run(&options, &experiment, &error));
        const struct zs_comparison *last = &experiment.variants[world.variants - 1].comparison;
        tally.conclusive += experiment.conclusive;
        tally.covered += last->low <= 100 * world.effect && 100 * world.effect <= last->high;
    }
    return tally;
}

static void identical_variants_are_rarely_called_different(void **state)
{
    (void)state;
    const size_t rounds[] = {0, 3, 5, 10, 30};
    for (size_t i = 0; i < 5; i++)
        assert_in_range(repeat(noisy(2, 0), rounds[i]).conclusive, 0, TRIALS / 40);
    assert_in_range(repeat(noisy(8, 0), 20).conclusive, 0, TRIALS / 40);
}

static void a_tenth_is_found_and_the_interval_covers_it(void **state)
{
    (void)state;
    for (int sign = -1; sign <= 1; sign += 2) {
        struct tally tally = repeat(noisy(2, 0.1 * sign), 0);
        assert_in_range(tally.conclusive, TRIALS * 97 / 100, TRIALS);
        assert_in_range(tally.covered, TRIALS * 97 / 100, TRIALS);
    }
}

static struct zs_comparison compare(const double *logarithms, size_t count, double risk)
{
    double first[16], second[16];
    for (size_t i = 0; i < count; i++) {
        first[i] = 2;
        second[i] = 2 * exp(logarithms[i]);
    }
    struct zs_comparison comparison;
    struct zs_error error;
    assert_ok(zs_compare_pairs(first, second, count, risk, &comparison, &error));
    return comparison;
}

/* Of the 1024 ways to sign ten ranks, 5 sum to 3 or less and 7 to 4 or less, so at 1% the interval
 * runs from the fourth smallest mean of two values to the fourth largest. */
static void the_rank_interval_is_the_exact_one(void **state)
{
    (void)state;
    const double values[] = {0.01, 0.02, 0.04, 0.08, 0.09, 0.10, 0.11, 0.16, 0.22, 0.30};
    struct zs_comparison comparison = compare(values, 10, 0.01);
    assert_false(comparison.assumes_normal);
    assert_near(comparison.low, 100 * expm1((0.01 + 0.04) / 2), 1e-6);
    assert_near(comparison.high, 100 * expm1(0.22), 1e-6);
}

/* Student's t at 99% is 63.657, 9.925, 5.841 and 4.604 for one to four degrees of freedom. */
static void few_pairs_fall_back_on_students_interval(void **state)
{
    (void)state;
    const double limits[] = {63.657, 9.925, 5.841, 4.604}, values[] = {0.01, -0.01, 0, 0, 0};
    for (size_t count = 2; count <= 5; count++) {
        struct zs_comparison comparison = compare(values, count, 0.01);
        assert_true(comparison.assumes_normal && !comparison.differs);
        double standard_error = sqrt(0.0002 / (double)(count - 1) / (double)count);
        assert_near(log1p(comparison.high / 100), limits[count - 2] * standard_error, 0.02);
    }
}

static void an_early_end_keeps_the_whole_rounds(void **state)
{
    (void)state;
    struct world world = {.seed = 1, .noise = 0.01, .variants = 2, .stop_after = 12};
    struct zs_experiment_options options = {2, 50, 1, made_up_time, &world};
    struct zs_experiment experiment;
    struct zs_error error;
    assert_ok(zs_experiment_run(&options, &experiment, &error));
    assert_true(experiment.stopped);
    assert_int_equal(experiment.rounds, 5);

    world.runs = 9;
    assert_int_equal(zs_experiment_run(&options, &experiment, &error), ZS_ERR_STATE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(identical_variants_are_rarely_called_different),
        cmocka_unit_test(a_tenth_is_found_and_the_interval_covers_it),
        cmocka_unit_test(the_rank_interval_is_the_exact_one),
        cmocka_unit_test(few_pairs_fall_back_on_students_interval),
        cmocka_unit_test(an_early_end_keeps_the_whole_rounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
