#include "check.h"

#include <math.h>

#include "base/util.h"
#include "topdown/given.h"

static struct zs_error error;
static struct zs_topdown result;

#define assert_near(a, b) assert_true(fabs((a) - (b)) < 0.0005)

static void given(const char *shares)
{
    struct zs_slots slots;
    assert_ok(zs_given_slots(4, 1e9, shares, &slots, &error));
    assert_ok(zs_topdown_partition(&slots, &result, &error));
}

/* In percent; NAN for a bucket that was not measured. */
static void counted(double retiring, double frontend, double bad, double backend, double smt)
{
    struct zs_slots slots;
    zs_slots_init(&slots, ZS_SLOTS_COUNTED);
    const double percent[] = {retiring, frontend, bad, backend, smt};
    for (size_t i = 0; i < ZS_COUNT(percent); i++)
        slots.share[i] = percent[i] / 100;
    slots.has_smt_bucket = true;
    slots.width = 6;
    slots.cycles = slots.instructions = 1e6;
    assert_ok(zs_topdown_partition(&slots, &result, &error));
}

static void the_worked_example(void **state)
{
    (void)state;
    given("retiring=35,frontend=20,bad_speculation=10,core=15,memory=20");
    assert_true(result.slots.total == 4e9);
    assert_near(result.ipc, 1.40);
    assert_near(result.cpi, 0.714);
    assert_near(result.percent[ZS_BUCKET_BACKEND], 35);
    assert_near(result.percent[ZS_BUCKET_MEMORY], 20);
    assert_int_equal(result.hypothesis, ZS_BUCKET_MEMORY);
    assert_near(result.ipc_ceiling, 2.20);
    assert_near(result.headroom, 0.80);
    assert_true(isnan(result.percent[ZS_BUCKET_SMT_CONTENTION]));
    assert_true(isnan(result.percent[ZS_BUCKET_MISPREDICTS]));
}

static void the_hypothesis_follows_the_rule(void **state)
{
    (void)state;
    static const struct {
        const char *shares;
        enum zs_bucket hypothesis;
    } cases[] = {
        {"retiring=35.1,frontend=29.9,core=15,memory=20", ZS_BUCKET_RETIRING},
        {"retiring=40,frontend=40,backend=20", ZS_BUCKET_FRONTEND},
        {"retiring=33.35,frontend=33.35,backend=33.3", ZS_BUCKET_FRONTEND},
        {"retiring=10,frontend=35,core=30,memory=25", ZS_BUCKET_CORE},
        {"retiring=10,frontend=30,core=30,memory=30", ZS_BUCKET_BACKEND},
        {"retiring=10,frontend=30,backend=60", ZS_BUCKET_BACKEND},
        {"retiring=10,frontend=30,backend=60,memory=10", ZS_BUCKET_CORE},
        {"retiring=30,bad_speculation=70", ZS_BUCKET_BAD_SPECULATION},
        {"retiring=30,smt_contention=40,memory=30", ZS_BUCKET_SMT_CONTENTION},
        {"Retiring = 20,5 %, bad-speculation=79.5%", ZS_BUCKET_BAD_SPECULATION},
        {"memory=100", ZS_BUCKET_MEMORY},
    };
    for (size_t i = 0; i < ZS_COUNT(cases); i++) {
        given(cases[i].shares);
        if (result.hypothesis != cases[i].hypothesis)
            fail_msg("%s gives %s", cases[i].shares, zs_bucket_name(result.hypothesis));
        assert_non_null(zs_bucket_experiment(result.hypothesis));
    }
    assert_true(isnan(result.ipc_ceiling) && isnan(result.cpi)); /* nothing retired */
}

static void bad_shares_are_named(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"retiring=35,frontend=20", "sum to 55"},
        {"retiring=0.5,memory=0.5", "sum to 1,"},
        {"retiring=110,frontend=-10", "'-10'"},
        {"retiring=nan,frontend=100", "'nan'"},
        {"retiring=inf", "'inf'"},
        {"retiring=,frontend=100", "retiring must be"},
        {"retiring=50x,frontend=50", "'50x'"},
        {"retiring=50,retiring=50", "twice"},
        {"retiring=50,backend=50,core=10,memory=10", "parts come to 20"},
        {"retiring", "NAME=PERCENT"},
        {"retiring=50,fronted=50", "'fronted'"},
    };
    struct zs_slots slots;
    for (size_t i = 0; i < ZS_COUNT(cases); i++) {
        assert_int_equal(zs_given_slots(4, 1e9, cases[i][0], &slots, &error), ZS_ERR_FORMAT);
        assert_contains(error.message, cases[i][1]);
    }
    assert_contains(error.remedy, "'frontend'");
    assert_int_equal(zs_given_slots(4, 0, "retiring=100", &slots, &error), ZS_ERR_FORMAT);
    assert_int_equal(zs_given_slots(NAN, 1, "retiring=100", &slots, &error), ZS_ERR_FORMAT);
}

static void contradictions_show_and_give_no_hypothesis(void **state)
{
    (void)state;
    counted(40, 60, 10, 70, 0);
    assert_false(result.consistent);
    assert_near(result.percent[ZS_BUCKET_BACKEND], 70);
    assert_near(result.unattributed, -80);
    assert_int_equal(result.hypothesis, ZS_BUCKET_NONE);
    assert_true(isnan(result.ipc_ceiling));

    counted(30, 20, 5, 0, 0); /* an event that the hypervisor filters counts nothing */
    assert_false(result.consistent);
    assert_near(result.unattributed, 45);
    counted(60, 20, -20, 40, 0);
    assert_false(result.consistent);
    assert_near(result.percent[ZS_BUCKET_BAD_SPECULATION], -20);
    counted(60, 70, NAN, NAN, NAN);
    assert_false(result.consistent);
    counted(0, 50, 0, 50, 0);
    assert_false(result.consistent);

    counted(30, 20, -0.4, 50, 0);
    assert_true(result.consistent);
    assert_true(result.percent[ZS_BUCKET_BAD_SPECULATION] == 0);
}

static void partial_counts_claim_only_what_the_rest_cannot_beat(void **state)
{
    (void)state;
    counted(16, NAN, NAN, 54, NAN);
    assert_true(result.partial && result.consistent);
    assert_near(result.unattributed, 30);
    assert_int_equal(result.hypothesis, ZS_BUCKET_BACKEND);
    counted(16, NAN, NAN, 40, NAN);
    assert_int_equal(result.hypothesis, ZS_BUCKET_NONE);
    counted(40, NAN, NAN, 10, NAN);
    assert_int_equal(result.hypothesis, ZS_BUCKET_NONE);
    counted(NAN, 76, NAN, 6, NAN);
    assert_int_equal(result.hypothesis, ZS_BUCKET_FRONTEND);
    assert_true(isnan(result.ipc_ceiling));
}

static double uniform(uint64_t *seed)
{
    return (double)(zs_random(seed) >> 11) / (double)(UINT64_C(1) << 53);
}

static long tenths(double percent)
{
    assert_near(percent * 10, round(percent * 10));
    return lround(percent * 10);
}

static void draw_slots(struct zs_slots *slots, uint64_t *seed)
{
    zs_slots_init(slots, ZS_SLOTS_COUNTED);
    double left = zs_random(seed) % 4 ? 1 : 2 * uniform(seed);
    bool on_half_tenths = zs_random(seed) % 3 == 0; /* where rounding ties */
    for (enum zs_bucket b = 0; b < ZS_LEVEL1_COUNT; b++) {
        double share = b == ZS_LEVEL1_COUNT - 1 ? left : left * uniform(seed);
        share = on_half_tenths ? floor(share * 2000) / 2000 : share;
        left -= share;
        if (b == ZS_BUCKET_RETIRING || zs_random(seed) % 8)
            slots->share[b] = share - (zs_random(seed) % 16 ? 0 : 0.1 * uniform(seed));
        enum zs_bucket first = zs_bucket_first_child(b);
        if (first != ZS_BUCKET_NONE && zs_random(seed) % 4)
            slots->share[first + zs_random(seed) % 2] = share * (1.2 * uniform(seed) - 0.1);
    }
}

static void shares_always_add_up(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        struct zs_slots slots;
        draw_slots(&slots, &seed);
        assert_ok(zs_topdown_partition(&slots, &result, &error));
        long sum = tenths(result.unattributed);
        for (enum zs_bucket b = 0; b < ZS_LEVEL1_COUNT; b++) {
            assert_int_equal(!isnan(result.percent[b]), !isnan(slots.share[b]));
            if (isnan(result.percent[b]))
                continue;
            sum += tenths(result.percent[b]);
            if (slots.share[b] >= 0)
                assert_true(fabs(result.percent[b] - 100 * slots.share[b]) < 0.1 + 1e-6);
            enum zs_bucket first = zs_bucket_first_child(b);
            if (first == ZS_BUCKET_NONE || isnan(result.percent[first]))
                continue;
            assert_true(result.percent[first] >= 0 && result.percent[first + 1] >= 0);
            assert_int_equal(tenths(result.percent[first]) + tenths(result.percent[first + 1]),
                             tenths(result.percent[b]));
        }
        assert_int_equal(sum, 1000);
        assert_true(result.consistent || result.hypothesis == ZS_BUCKET_NONE);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_worked_example),
        cmocka_unit_test(the_hypothesis_follows_the_rule),
        cmocka_unit_test(bad_shares_are_named),
        cmocka_unit_test(contradictions_show_and_give_no_hypothesis),
        cmocka_unit_test(partial_counts_claim_only_what_the_rest_cannot_beat),
        cmocka_unit_test(shares_always_add_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
