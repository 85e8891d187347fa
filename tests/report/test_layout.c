#include "check.h"

#include "analysis/folding.h"
#include "analysis/layout.h"
#include "base/util.h"

#define HUGE_PAGE (UINT64_C(2) << 20)

enum area { PROGRAM, HEAP, LIBRARY, MAPPING, ALIGNED_MAPPING, STACK, AREAS };

/* Where Linux puts things. */
static void randomise(uint64_t *random, uint64_t areas[AREAS], struct zs_trace_thread *thread)
{
    areas[PROGRAM] = 0x555555554000 + zs_random(random) % (1 << 28) * ZS_PAGE_SIZE;
    areas[HEAP] = areas[PROGRAM] + (64 + zs_random(random) % (1 << 18)) * ZS_PAGE_SIZE;
    areas[LIBRARY] = 0x7ff000000000 - zs_random(random) % (1 << 28) * ZS_PAGE_SIZE;
    areas[MAPPING] = areas[LIBRARY] - 32 * ZS_PAGE_SIZE;
    areas[ALIGNED_MAPPING] = zs_align_down(areas[MAPPING] - 2 * HUGE_PAGE, HUGE_PAGE);
    areas[STACK] = 0x7ffffff00000 - zs_random(random) % (1 << 22) * ZS_PAGE_SIZE;
    *thread = (struct zs_trace_thread){.stack_pointer = areas[STACK] + 0x20000,
                                       .heap_start = areas[HEAP]};
}

static enum zs_match first_access(uint64_t seed, enum area area, uint64_t index, bool sees_mappings)
{
    uint64_t areas[2][AREAS];
    struct zs_trace_thread threads[2];
    for (size_t i = 0; i < 2; i++)
        randomise(&seed, areas[i], &threads[i]);
    struct zs_layout layout = {0};
    zs_layout_add_shift(&layout, areas[0][PROGRAM], areas[1][PROGRAM]);
    zs_layout_add_shift(&layout, areas[0][LIBRARY], areas[1][LIBRARY]);
    zs_layout_add_heap(&layout, threads[0].heap_start, threads[1].heap_start);
    zs_layout_add_stack(&layout, (struct zs_paired_stack){.pointer = threads[0].stack_pointer,
                                                          .shift = threads[1].stack_pointer -
                                                                   threads[0].stack_pointer});
    for (enum area mapping = MAPPING; sees_mappings && mapping <= ALIGNED_MAPPING; mapping++)
        zs_layout_add_mapping(&layout, areas[0][mapping], areas[1][mapping], 16 * ZS_PAGE_SIZE);
    enum zs_match match = zs_layout_match(&layout, areas[0][area], areas[1][area] + index);
    zs_layout_free(&layout);
    return match;
}

static void aslr_alone_always_matches(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 5000; seed++)
        for (enum area area = 0; area < AREAS; area++)
            assert_int_equal(first_access(seed, area, 0, seed % 2), ZS_MATCH_SAME);
}

static void an_index_within_a_page_never_matches(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 5000; seed++)
        for (enum area area = 0; area < AREAS; area++) {
            uint64_t index = 1 + seed % (ZS_PAGE_SIZE - 1);
            assert_int_equal(first_access(seed, area, index, seed % 2), index < ZS_CACHE_LINE_SIZE
                                                                            ? ZS_MATCH_OTHER_BYTE
                                                                            : ZS_MATCH_OTHER_LINE);
        }
}

/* It can in a mapping that was not seen made, if the shift comes to a whole number of huge pages.
 */
static void an_index_of_whole_pages_seldom_matches(void **state)
{
    (void)state;
    for (enum area area = 0; area < AREAS; area++) {
        size_t missed = 0;
        for (uint64_t seed = 0; seed < 5000; seed++) {
            missed += first_access(seed, area, ZS_PAGE_SIZE, false) == ZS_MATCH_SAME;
            if (area >= MAPPING)
                assert_int_equal(first_access(seed, area, ZS_PAGE_SIZE, true), ZS_MATCH_OTHER_LINE);
        }
        assert_in_range(missed, 0, 25);
    }
}

static void folding_finds_the_longest_repetition(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 2000; seed++) {
        uint64_t random = seed, steps[40];
        size_t count = 1 + zs_random(&random) % ZS_COUNT(steps), best = 1;
        for (size_t i = 0; i < count; i++)
            steps[i] = zs_random(&random) % 5 == 0;
        for (size_t period = 1; period <= count / 2; period++) {
            size_t length = period;
            while (length + period <= count &&
                   !memcmp(steps + count - length - period, steps + count - period,
                           period * sizeof *steps))
                length += period;
            best = length > period ? ZS_MAX(best, length) : best;
        }
        struct zs_fold fold = zs_fold_end(steps, count);
        assert_int_equal(fold.period * fold.repeats, best);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(aslr_alone_always_matches),
        cmocka_unit_test(an_index_within_a_page_never_matches),
        cmocka_unit_test(an_index_of_whole_pages_seldom_matches),
        cmocka_unit_test(folding_finds_the_longest_repetition),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
