/* The ranks of kept calls among dropped ones, against plain counting. */
#include "check.h"
#include "trace/ranks.h"

enum { CALLS = 1 << 19, BATCH = 1024, THREADS = 2 };

static bool is_kept(uint64_t call)
{
    return call % 50021 == 17;
}

static uint64_t start_of(uint64_t call)
{
    return 10 * call + call * call % 7;
}

/* Threads take calls in turn, and deliver them in batches. `late` comes after all others. */
static bool settle(struct zs_ranks *ranks, uint64_t late)
{
    *ranks = (struct zs_ranks){.threads = THREADS};
    for (uint64_t base = 0; base < CALLS; base += BATCH)
        for (uint64_t thread = THREADS; thread-- > 0;)
            for (uint64_t call = base + thread; call < base + BATCH; call += THREADS)
                assert_true(call == late || zs_ranks_add(ranks, start_of(call), is_kept(call)));
    assert_true(late >= CALLS || zs_ranks_add(ranks, start_of(late), true));
    assert_true(ranks->dropped.count < CALLS / 4);
    return zs_ranks_settle(ranks);
}

static void calls_that_come_in_time_are_ranked_exactly(void **state)
{
    (void)state;
    struct zs_ranks ranks;
    assert_true(settle(&ranks, CALLS));
    assert_int_equal(ranks.kept.count, CALLS / 50021 + 1);
    for (size_t i = 0; i < ranks.kept.count; i++)
        assert_int_equal(ranks.kept.items[i].dropped_before + i, 17 + 50021 * i);
    zs_ranks_free(&ranks);
}

static void a_late_call_is_ranked_exactly_or_nearly_and_says_which(void **state)
{
    (void)state;
    unsigned estimates = 0;
    for (uint64_t late = 1001; late < 1004; late++) {
        struct zs_ranks ranks;
        bool is_exact = settle(&ranks, late);
        uint64_t number = ranks.kept.items[1].dropped_before + 1, slack = is_exact ? 0 : 32;
        assert_in_range(number, late - slack, late + slack);
        estimates += !is_exact;
        zs_ranks_free(&ranks);
    }
    assert_true(estimates > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_that_come_in_time_are_ranked_exactly),
        cmocka_unit_test(a_late_call_is_ranked_exactly_or_nearly_and_says_which),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
